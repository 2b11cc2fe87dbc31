# Its longest chain is fetch, compile, link. Each program is `workload` under the job's name.
link: compile docs assets
	./link spin 100 sleep 100
compile: fetch
	./compile spin 200
fetch:
	./fetch sleep 300
# It begins with the chain, and ends while `compile` runs.
docs:
	./docs spin 20 sleep 330
# It begins with `compile`, and ends before it.
assets: fetch
	./assets sleep 50
.PHONY: link compile fetch docs assets
