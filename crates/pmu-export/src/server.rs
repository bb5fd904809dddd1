//! A small HTTP server that never waits for any one client.
//!
//! It runs on the thread that counts. Sockets never block, and clients, bytes and time are all limited.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::Error;
use crate::exposition::CONTENT_TYPE;

/// When one more connects, one of these is dropped.
const MOST_CLIENTS: usize = 64;
/// How many of them may be partway through a response, which has to be kept for them.
const MOST_READERS: usize = 8;
const MOST_HEAD_BYTES: usize = 16 << 10;
const MOST_HEADERS: usize = 100;
/// For a request and its response together.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug)]
enum Stage {
    Receiving(Vec<u8>),
    /// The request was for the metrics, with their text unless the method was `HEAD`.
    Scraping {
        has_body: bool,
    },
    /// With `drains`, the client may still be sending.
    Sending {
        rest: Vec<u8>,
        sent: usize,
        drains: bool,
    },
    /// Closing with input unread would reset the connection, and lose the response.
    Draining,
    Done,
}

#[derive(Debug)]
struct Client {
    stream: TcpStream,
    deadline: Instant,
    stage: Stage,
}

/// Serves `/metrics`, one request for each connection, with fixed limits on clients, bytes and time.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    /// Oldest first.
    clients: Vec<Client>,
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn head(status: &str, length: usize) -> String {
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {length}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )
}

/// What a request calls for, or `None` if it is not complete yet.
fn route(received: &[u8]) -> Option<Stage> {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let parsed = request.parse(received);
    let path = request.path.and_then(|target| target.split('?').next());
    let has_body = request.method != Some("HEAD");
    let status = match parsed {
        Ok(httparse::Status::Partial) if received.len() < MOST_HEAD_BYTES => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            "431 Request Header Fields Too Large"
        }
        Err(_) => "400 Bad Request",
        Ok(_) if !matches!(request.method, Some("GET" | "HEAD")) => "405 Method Not Allowed",
        Ok(_) if path == Some("/metrics") => return Some(Stage::Scraping { has_body }),
        Ok(_) if path == Some("/") => "200 OK",
        Ok(_) => "404 Not Found",
    };
    let body = "The counters are at /metrics\n";
    let rest = (head(status, body.len()) + if has_body { body } else { "" }).into_bytes();
    Some(Stage::Sending { rest, sent: 0, drains: true })
}

impl Client {
    /// Makes one step, so that a client that never stops sending cannot keep the others waiting.
    fn advance(&mut self) {
        let mut buffer = [0; 4096];
        let progress = match &mut self.stage {
            Stage::Sending { rest, sent, .. } => self.stream.write(&rest[*sent..]),
            _ => self.stream.read(&mut buffer),
        };
        let next = match (progress, &mut self.stage) {
            (Err(error), _) if is_temporary(&error) => None,
            (Ok(0) | Err(_), _) => Some(Stage::Done),
            (Ok(size), Stage::Receiving(received)) => {
                received.extend_from_slice(&buffer[..size]);
                route(received)
            }
            (Ok(size), Stage::Sending { rest, sent, drains }) => {
                *sent += size;
                (*sent == rest.len()).then(|| {
                    match *drains && self.stream.shutdown(Shutdown::Write).is_ok() {
                        true => Stage::Draining,
                        false => Stage::Done,
                    }
                })
            }
            _ => None,
        };
        if let Some(next) = next {
            self.stage = next;
        }
    }

    /// Sends what the socket takes now, which is usually all, and keeps the rest.
    fn respond(&mut self, metrics: &str, has_body: bool) {
        let (head, body) = (head("200 OK", metrics.len()), if has_body { metrics } else { "" });
        let parts = [head.as_bytes(), body.as_bytes()];
        let sent = match self.stream.write_vectored(&parts.map(IoSlice::new)) {
            Err(error) if is_temporary(&error) => Some(0),
            written => written.ok().filter(|&sent| sent < head.len() + body.len()),
        };
        self.stage = sent.map_or(Stage::Done, |sent| Stage::Sending {
            rest: parts.concat(),
            sent,
            drains: false,
        });
    }

    fn holds_metrics(&self) -> bool {
        matches!(self.stage, Stage::Sending { drains: false, .. })
    }
}

impl Server {
    /// Listens on `address`. Port 0 takes any free one.
    ///
    /// # Errors
    /// If [bind(2)](https://man7.org/linux/man-pages/man2/bind.2.html) fails, as when the port is taken.
    pub fn bind(address: SocketAddr) -> Result<Self, Error> {
        let bind = || {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener, clients: Vec::new() })
        };
        bind().map_err(|cause| Error::Listen { address, cause })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Drops the oldest client, but spares those that are receiving the metrics while there are others.
    fn make_room(&mut self) {
        let oldest = self.clients.iter().position(|client| !client.holds_metrics());
        if !self.clients.is_empty() {
            self.clients.remove(oldest.unwrap_or(0));
        }
    }

    /// Accepts one client at a time, so that a flood cannot push out one whose request has come.
    fn accept(&mut self) {
        match self.listener.accept() {
            Ok((stream, _)) if stream.set_nonblocking(true).is_ok() => {
                if self.clients.len() == MOST_CLIENTS {
                    self.make_room();
                }
                let (deadline, stage) = (Instant::now() + PATIENCE, Stage::Receiving(Vec::new()));
                let mut client = Client { stream, deadline, stage };
                client.advance();
                self.clients.push(client);
            }
            Err(error)
                if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) =>
            {
                self.make_room();
            }
            _ => {}
        }
    }

    fn answer(&mut self, metrics: &str) {
        for position in 0..self.clients.len() {
            let Stage::Scraping { has_body } = self.clients[position].stage else { continue };
            self.clients[position].respond(metrics, has_body);
            let mut readers = self.clients.iter_mut().filter(|client| client.holds_metrics()).rev();
            if let Some(slowest) = readers.nth(MOST_READERS) {
                slowest.stage = Stage::Done;
            }
        }
    }

    /// Waits for `timeout` at most, or until one of `wake` is readable, and serves whoever is ready.
    /// Requests that come together share one call of `scrape`.
    pub(crate) fn turn<'t>(
        &mut self,
        wake: &[BorrowedFd<'_>],
        timeout: Duration,
        scrape: impl FnOnce() -> &'t str,
    ) -> Result<(), Error> {
        let interest = |client: &Client| match client.stage {
            Stage::Sending { .. } => PollFlags::OUT,
            _ => PollFlags::IN,
        };
        let mut watched: Vec<_> = self
            .clients
            .iter()
            .map(|client| PollFd::new(&client.stream, interest(client)))
            .collect();
        watched.push(PollFd::new(&self.listener, PollFlags::IN));
        watched.extend(wake.iter().map(|fd| PollFd::new(fd, PollFlags::IN)));
        wait(&mut watched, timeout)?;
        let ready: Vec<_> = watched.iter().map(|entry| !entry.revents().is_empty()).collect();
        let is_called = ready[self.clients.len()];
        self.clients
            .iter_mut()
            .zip(ready)
            .filter(|(_, is_ready)| *is_ready)
            .for_each(|(client, _)| client.advance());
        if is_called {
            self.accept();
        }
        if self.clients.iter().any(|client| matches!(client.stage, Stage::Scraping { .. })) {
            self.answer(scrape());
        }
        let now = Instant::now();
        self.clients.retain(|client| !matches!(client.stage, Stage::Done) && client.deadline > now);
        Ok(())
    }
}

pub(crate) fn wait(watched: &mut [PollFd<'_>], timeout: Duration) -> Result<(), Error> {
    match poll(watched, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(errno) => Err(Error::Wait(errno.into())),
    }
}

#[test]
fn a_response_larger_than_the_sockets_buffers_arrives_despite_stalled_readers() {
    use std::os::fd::AsFd;

    let mut server = Server::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, metrics) = (server.address(), "x".repeat(8 << 20));
    let ask = move || {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..2 * MOST_READERS).map(|_| ask()).collect();
    let reader = std::thread::spawn(move || io::read_to_string(ask()).unwrap());
    let (never, _open) = io::pipe().unwrap();
    while !reader.is_finished() {
        server.turn(&[never.as_fd()], Duration::from_millis(10), || &metrics).unwrap();
        assert!(
            server.clients.iter().filter(|client| client.holds_metrics()).count() <= MOST_READERS
        );
    }
    assert!(reader.join().unwrap().ends_with(&metrics));
}
