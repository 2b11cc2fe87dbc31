#!/bin/busybox sh
# The guest's first process. It runs /command, and sends the output, the errors and the exit status
# to three serial ports, which the kernel's command line names.
set -e
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin HOME=/

mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ip link set lo up
# When two CPUs race to complete a TCP handshake, its last ACK can fail the timestamp check. The connection is then
# queued without waking the listener, and its client waits for ever. Linux 6.14 fixed this in commit 8d52da23b6c6.
echo 0 >/proc/sys/net/ipv4/tcp_timestamps

for port in "$stdout" "$stderr" "$status"; do
    stty -F "$port" raw -echo
done

# Through pipes, so that the command does not take its output for a terminal.
mkfifo /stdout /stderr
cat /stdout >"$stdout" &
relays=$!
cat /stderr >"$stderr" &
relays="$relays $!"

set +e
cd /tmp
(unset stdout stderr status; exec setsid sh /command </dev/null >/stdout 2>/stderr)
exit_status=$?

# What the command left running would hold the pipes open.
for process in /proc/[0-9]*; do
    case " 1 $relays " in
    *" ${process#/proc/} "*) ;;
    *) kill -9 "${process#/proc/}" 2>/dev/null ;;
    esac
done
wait
echo "$exit_status" >"$status"
poweroff -f
