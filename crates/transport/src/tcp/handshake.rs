//! Making a visit's connections. Whoever connects must first show the job's token.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

/// Callers that have not yet shown the token, beyond those that are expected. The oldest is dropped.
const MOST_STRANGERS: usize = 64;

/// The job's token, the number of the visit, the two ranks, and the threads and the channel.
pub(super) type Hello = [u8; 32];

pub(super) fn listen(address: IpAddr) -> io::Result<TcpListener> {
    let socket = bound(address)?;
    socket.listen(libc::SOMAXCONN)?;
    Ok(socket.into())
}

fn bound(address: IpAddr) -> io::Result<Socket> {
    let address = SocketAddr::new(address, 0);
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

/// The connections that a rank is making, by the greeting that goes with each.
#[derive(Default)]
pub(super) struct Handshakes {
    calls: Vec<(Hello, TcpStream)>,
    expected: HashSet<Hello>,
    callers: VecDeque<TcpStream>,
    pub made: HashMap<Hello, TcpStream>,
}

impl Handshakes {
    /// A call that the network turns down at once is never made.
    pub fn call(&mut self, hello: Hello, from: IpAddr, to: SocketAddr) -> io::Result<()> {
        let socket = bound(from)?;
        match socket.connect(&to.into()) {
            Err(why) if why.raw_os_error() != Some(libc::EINPROGRESS) => {}
            _ => self.calls.push((hello, socket.into())),
        }
        Ok(())
    }

    pub fn expect(&mut self, hello: Hello) {
        self.expected.insert(hello);
    }

    /// Waits until all are made or refused, or until none has been for as long as `patience`.
    pub fn finish(
        &mut self,
        listeners: &HashMap<usize, TcpListener>,
        patience: Duration,
    ) -> io::Result<()> {
        let mut deadline = Instant::now() + patience;
        while self.calls.len() + self.expected.len() > 0 && Instant::now() < deadline {
            let before = self.made.len();
            self.greet();
            listeners.values().try_for_each(|listener| self.accept(listener))?;
            self.admit();
            match self.made.len() > before {
                true => deadline = Instant::now() + patience,
                false => std::thread::sleep(Duration::from_micros(50)),
            }
        }
        Ok(())
    }

    fn greet(&mut self) {
        for (hello, mut stream) in std::mem::take(&mut self.calls) {
            // An empty send buffer takes so few bytes whole.
            match stream.write(&hello) {
                Ok(_) => _ = self.made.insert(hello, stream),
                Err(why) if why.kind() == ErrorKind::WouldBlock => self.calls.push((hello, stream)),
                Err(_) => {}
            }
        }
    }

    fn accept(&mut self, listener: &TcpListener) -> io::Result<()> {
        match listener.accept() {
            Ok((stream, _)) => {
                stream.set_nonblocking(true)?;
                self.callers.push_back(stream);
                self.callers.drain(
                    ..self.callers.len().saturating_sub(self.expected.len() + MOST_STRANGERS),
                );
                Ok(())
            }
            Err(why)
                if matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) =>
            {
                Ok(())
            }
            Err(why) => Err(why),
        }
    }

    fn admit(&mut self) {
        for mut stream in std::mem::take(&mut self.callers) {
            let mut hello = Hello::default();
            match stream.peek(&mut hello) {
                Ok(len) if len == hello.len() => {
                    if stream.read_exact(&mut hello).is_ok() && self.expected.remove(&hello) {
                        self.made.insert(hello, stream);
                    }
                }
                Ok(1..) => self.callers.push_back(stream),
                Err(why) if why.kind() == ErrorKind::WouldBlock => self.callers.push_back(stream),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn only_a_caller_with_the_token_gets_in_and_strangers_hold_nobody_up() {
        let (local, token) = (IpAddr::from(Ipv4Addr::LOCALHOST), [7; 32]);
        let listeners = HashMap::from([(0, listen(local).unwrap())]);
        let address = listeners[&0].local_addr().unwrap();
        assert_eq!(address.ip(), local);
        let [_silent, mut wrong] = [(); 2].map(|()| TcpStream::connect(address).unwrap());
        wrong.write_all(&[8; 32]).unwrap();

        let (mut caller, mut callee) = (Handshakes::default(), Handshakes::default());
        callee.expect(token);
        callee.finish(&listeners, Duration::from_millis(50)).unwrap();
        assert!(callee.made.is_empty() && !wrong.read(&mut [0]).is_ok_and(|len| len > 0));

        caller.call(token, local, address).unwrap();
        caller.finish(&HashMap::new(), Duration::from_secs(10)).unwrap();
        callee.finish(&listeners, Duration::from_secs(10)).unwrap();
        assert_eq!(
            callee.made[&token].peer_addr().unwrap(),
            caller.made[&token].local_addr().unwrap()
        );
        assert!(callee.made[&token].nodelay().unwrap());
    }
}
