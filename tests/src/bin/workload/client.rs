//! Sends a command to Valkey or Redis at a fixed rate. Redis's own benchmark cannot limit its rate.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

const CONNECTIONS: usize = 4;

/// Never returns. Each connection has one request under way at most, and the reply must be one line.
pub fn send(per_second: f64, socket: &str, command: &[&str]) -> ! {
    let words: String = command.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    let request = format!("*{}\r\n{words}", command.len());
    let mut connections = [(); CONNECTIONS].map(|()| (BufReader::new(UnixStream::connect(socket).unwrap()), false));
    let mut due = Instant::now();
    loop {
        for (connection, awaits_reply) in &mut connections {
            if *awaits_reply {
                let mut reply = String::new();
                connection.read_line(&mut reply).unwrap();
                assert!(!reply.is_empty() && !reply.starts_with('-'), "the server answered {reply:?}");
            }
            // Requests that are late go at once, so that the mean rate holds.
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            due += Duration::from_secs_f64(1.0 / per_second);
            connection.get_mut().write_all(request.as_bytes()).unwrap();
            *awaits_reply = true;
        }
    }
}
