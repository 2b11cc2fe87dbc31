//! Stripped programs whose symbols are in a separate file.

use slicestat_tests::{Report, Sandbox, Watch, Workload, measured, outcome, unshared};

/// Builds `app` with `$build`, strips it, and leaves its symbols in `symbols`. `other` has those of another build.
/// `by_id` is the path for its build id under `lib`, which stands for /usr/lib/debug.
const SPLIT: &str = "
    $build -O1 -Wl,--build-id -o app; objcopy --only-keep-debug app other
    $build -Wl,--build-id -o app; objcopy --only-keep-debug app app.debug
    strip app; objcopy --add-gnu-debuglink=app.debug app; mv app.debug symbols
    id=$(readelf -n app | sed -n 's|.*Build ID: \\(..\\)|\\1/|p')
    mkdir -p .debug lib/$PWD lib/.build-id/${id%/*} upper work; echo lib/.build-id/$id.debug > by_id";
/// An overlay makes /usr/lib/debug where the host has none, and changes nothing on the host.
const MOUNT: &str = "mkdir -p @/upper/debug; mount -t overlay none -o lowerdir=@/upper:/usr/lib /usr/lib; \
                     mount --bind @/lib /usr/lib/debug";

#[test]
fn a_debug_file_is_found_in_each_place_and_used_only_if_it_matches() {
    let sandbox = Sandbox::prepare(&format!("build=\"gcc $SOURCES/serve.c\"; {SPLIT}"));
    let arguments = sandbox.expand("run --format json --probe calls=uprobe:@/app:serve -- @/app 9");
    for place in ["app.debug", ".debug/app.debug", "lib/$PWD/app.debug", "$(cat by_id)"] {
        let with = |file: &str| {
            let first = format!("{MOUNT}; cd @; find . -name '*?.debug' -type f -delete; cp {file} {place}");
            unshared("", &sandbox.expand(&first), &arguments)
        };
        assert_eq!(measured(&mut with("symbols")).0.total().get("calls"), 9.0, "{place}");
        let refused = outcome(&mut with("other"));
        assert!(refused.status == 2 && refused.stderr.contains("is from another build"), "{place}: {refused:?}");
    }
}

#[test]
fn a_containers_own_debug_file_serves_a_probe() {
    let script = format!("{}; exec $1/app 9", MOUNT.replace('@', "$1"));
    let sandbox = Sandbox::prepare(&format!(
        "build=\"gcc $SOURCES/serve.c\"; {SPLIT}; echo '{script}' > inside
         mv symbols lib; ln -s /usr/lib/debug/symbols $(cat by_id)"
    ));
    let app = Workload::spawn(&mut sandbox.command("unshare --mount sh -e @/inside @"));
    let watch = Watch::start(&format!("-p {0} --probe calls=uprobe:/proc/{0}/exe:serve", app.pid()));
    app.finish();
    assert_eq!(watch.finish()[0].total().get("calls"), 9.0);
}

#[test]
fn a_containers_own_debug_file_serves_a_runtime() {
    let script = format!("{}; exec $1/app", MOUNT.replace('@', "$1"));
    let sandbox = Sandbox::prepare(&format!(
        "build=\"g++ -rdynamic -fno-inline $SOURCES/node_like.cpp\"; {SPLIT}; echo '{script}' > inside"
    ));
    let with = |file: &str| -> Report {
        let place = std::fs::read_to_string(sandbox.expand("@/by_id")).unwrap();
        assert_eq!(outcome(&mut sandbox.command(&format!("cp @/{file} @/{place}"))).status, 0);
        sandbox.run("-m gc", "unshare --mount sh -e @/inside @").0
    };
    assert_eq!(with("symbols").total().get("gc_count"), 7.0);
    let report = with("other");
    assert!(report["unavailable"]["gc_count"].to_string().contains("lacks the symbols"), "{}", report.0);
}
