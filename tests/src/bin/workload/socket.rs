//! A server and a client that exchange single bytes. An address is a Unix socket's absolute path, or a loopback port.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};

/// Prints its address, which for port 0 is the port that it got. It then serves one client, with `ms` of CPU time for
/// each request.
pub fn answer(address: &str, ms: f64) {
    if let Ok(port) = address.parse::<u16>() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
        println!("{}", listener.local_addr().unwrap().port());
        answer_on(listener.accept().unwrap().0, ms);
    } else {
        let listener = UnixListener::bind(address).unwrap();
        println!("{address}");
        answer_on(listener.accept().unwrap().0, ms);
    }
}

/// Sends each request once the one before has its answer.
pub fn ask(address: &str, times: u64) {
    match address.parse::<u16>() {
        Ok(port) => ask_on(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap(), times),
        Err(_) => ask_on(UnixStream::connect(address).unwrap(), times),
    }
}

fn answer_on(mut stream: impl Read + Write, ms: f64) {
    while stream.read_exact(&mut [0]).is_ok() {
        crate::steps::spin(ms);
        // The client may have been killed, which the next read tells.
        _ = stream.write_all(&[0]);
    }
}

fn ask_on(mut stream: impl Read + Write, times: u64) {
    for _ in 0..times {
        stream.write_all(&[0]).unwrap();
        stream.read_exact(&mut [0]).unwrap();
    }
}
