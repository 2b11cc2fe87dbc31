//! Starts `slicestat serve`, and scrapes and parses its metrics.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};

/// It listens on a free port of loopback, and is killed when dropped.
pub struct Agent {
    child: Child,
    stderr: BufReader<ChildStderr>,
    /// As in `127.0.0.1:40000`.
    pub address: String,
}

impl Agent {
    /// `slicestat serve OPTIONS`, which inherits no receiver and no proxy.
    pub fn command(options: &str) -> Command {
        let mut command = crate::slicestat(&format!("serve --listen 127.0.0.1:0 {options}"));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    /// Starts it, and waits until it collects.
    #[track_caller]
    pub fn start(options: &str) -> Self {
        Self::spawn(&mut Self::command(options))
    }

    /// The same for any command that becomes an agent.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut agent = Self { stderr: BufReader::new(child.stderr.take().unwrap()), child, address: String::new() };
        let mut said = String::new();
        while !said.ends_with("/metrics\n") {
            assert!(agent.stderr.read_line(&mut said).unwrap() > 0, "it did not start: {said}");
        }
        agent.address = said.rsplit('/').nth(1).unwrap().into();
        agent
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its `/metrics`, as text.
    #[track_caller]
    pub fn scrape(&self) -> Scrape {
        let response = Response::get(&self.address, "/metrics", "");
        assert_eq!(response.status, 200);
        Scrape::parse(String::from_utf8(response.body).unwrap())
    }

    /// Sends SIGTERM, waits for it to succeed, and gives the rest of what it said.
    #[track_caller]
    pub fn stop(mut self) -> String {
        crate::signal(self.pid(), libc::SIGTERM);
        let mut said = String::new();
        self.stderr.read_to_string(&mut said).unwrap();
        assert!(self.child.wait().unwrap().success(), "{said}");
        said
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// An HTTP server's answer.
pub struct Response {
    /// Its status code.
    pub status: u16,
    /// Its status line and headers.
    pub head: String,
    /// Its body.
    pub body: Vec<u8>,
}

impl Response {
    /// Asks for `path`. Each of the `headers` ends in CRLF.
    #[track_caller]
    pub fn get(address: &str, path: &str, headers: &str) -> Self {
        Self::to(address, format!("GET {path} HTTP/1.0\r\n{headers}\r\n").as_bytes()).expect("an answer")
    }

    /// Sends any bytes. None if the server hangs up without an answer.
    pub fn to(address: &str, request: &[u8]) -> Option<Self> {
        let mut stream = TcpStream::connect(address).unwrap();
        let mut bytes = Vec::new();
        // A server may answer and hang up before it has read everything.
        let _ = stream.write_all(request);
        let _ = stream.read_to_end(&mut bytes);
        let body = bytes.split_off(bytes.windows(4).position(|window| window == b"\r\n\r\n")? + 4);
        let head = String::from_utf8(bytes).unwrap();
        Some(Self { status: head.split(' ').nth(1)?.parse().unwrap(), head, body })
    }
}

/// Prometheus's text format.
pub struct Scrape {
    /// As it came.
    pub text: String,
    /// Each series, written with its labels, and its value.
    pub series: BTreeMap<String, f64>,
}

impl Scrape {
    fn parse(text: String) -> Self {
        let mut series = BTreeMap::new();
        for (name, value) in text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '))
        {
            assert!(series.insert(name.to_owned(), value.parse().unwrap()).is_none(), "{name} appears twice");
        }
        Self { text, series }
    }

    /// The values of `slicestat_NAME` whose labels contain this text.
    pub fn values(&self, name: &str, labels: &str) -> Vec<f64> {
        let is_it = |series: &str| {
            let (found, rest) = series.split_once('{').unwrap_or((series, ""));
            found.strip_prefix("slicestat_") == Some(name) && rest.contains(labels)
        };
        self.series.iter().filter(|(series, _)| is_it(series)).map(|(_, value)| *value).collect()
    }

    /// The only such value.
    #[track_caller]
    pub fn get(&self, name: &str, labels: &str) -> f64 {
        let [value] = self.values(name, labels)[..] else { panic!("not one {name} with {labels} in\n{}", self.text) };
        value
    }

    /// Panics if a counter or a bucket is lower than it was, and gives how many were compared.
    #[track_caller]
    pub fn assert_follows(&self, earlier: &Self) -> usize {
        let grows = |series: &str| {
            let name = series.split('{').next().unwrap();
            ["_total", "_bucket", "_sum", "_count"].iter().any(|suffix| name.ends_with(suffix))
        };
        let both = self.series.iter().filter_map(|(series, now)| Some((series, now, earlier.series.get(series)?)));
        let both = both.filter(|(series, ..)| grows(series));
        both.inspect(|(series, now, before)| assert!(now >= before, "{series} fell from {before} to {now}")).count()
    }
}
