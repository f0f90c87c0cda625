//! Messages over sockets that never block: one system call for each, straight from and to its slot.
//!
//! Both ends know a message's length, so nothing else is sent, except one byte for an empty message
//! and the length in front of one whose size the receiver does not know.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use crate::{Arrival, Endpoint, Landing, Ledger, Link, Messaging, Result, Wiring, clock};

pub(super) struct Sockets {
    pub messages: TcpStream,
    pub signals: TcpStream,
}

/// A slot of the ledger's, and a message's length.
type Message = (*mut u8, usize);

/// The messages that are posted in one direction, and the bytes that have moved of the first.
#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    moved: usize,
}

#[derive(Default)]
struct Connection {
    /// None if it could not be made.
    sockets: Option<Arc<Sockets>>,
    sends: Queue,
    receives: Queue,
    /// The lengths of the receives that are complete and not yet reaped, in a pass that verifies.
    lens: Vec<usize>,
    awaited_signals: usize,
    /// The length of the next message of unknown size, and how many of its bytes have come.
    header: ([u8; 4], usize),
}

pub(crate) struct TcpEndpoint {
    ledger: Ledger,
    connections: Vec<Connection>,
    sends_lengths: bool,
    /// The link that the next receive of unknown size looks at first.
    next: Link,
    /// What went wrong while the thread waited for something else.
    failure: Option<crate::Error>,
}

// SAFETY: the slots are the ledger's, which moves with them.
unsafe impl Send for TcpEndpoint {}

/// The bytes that a call has moved, if it could move any.
#[inline(always)]
fn moved(ledger: &Ledger, link: Link, result: io::Result<usize>) -> Result<Option<usize>> {
    match result {
        Ok(0) => Err(ledger.link_failure(link, "failed: the other end has closed the connection")),
        Ok(len) => {
            ledger.done(link);
            Ok(Some(len))
        }
        Err(why) if matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        Err(why) => Err(ledger.link_failure(link, &format!("failed: {why}"))),
    }
}

impl Queue {
    /// Moves messages with `step` until the socket takes no more, and says whether all have moved.
    #[inline(always)]
    fn advance(
        &mut self,
        header: usize,
        mut step: impl FnMut(Message, usize) -> Result<Option<usize>>,
    ) -> Result<bool> {
        while let Some(&message) = self.messages.front() {
            let Some(len) = step(message, self.moved)? else { return Ok(false) };
            self.moved += len;
            if self.moved == (header + message.1).max(1) {
                self.messages.pop_front();
                self.moved = 0;
            }
        }
        Ok(true)
    }
}

impl TcpEndpoint {
    pub(super) fn new(wiring: &Wiring, ledger: Ledger, sockets: Vec<Option<Arc<Sockets>>>) -> Self {
        let connection = |sockets| {
            let queue = || Queue { messages: VecDeque::with_capacity(wiring.window), moved: 0 };
            Connection { sockets, sends: queue(), receives: queue(), ..Connection::default() }
        };
        let connections = sockets.into_iter().map(connection).collect();
        Self {
            ledger,
            connections,
            sends_lengths: wiring.dynamic.is_some(),
            next: 0,
            failure: None,
        }
    }

    #[inline(always)]
    fn write(&mut self, link: Link) -> Result<bool> {
        let Connection { sockets, sends, .. } = &mut self.connections[link];
        let Some(mut socket) = sockets.as_deref().map(|it| &it.messages) else {
            return Ok(sends.messages.is_empty());
        };
        let header = if self.sends_lengths { size_of::<u32>() } else { 0 };
        sends.advance(header, |(slot, len), done| {
            // SAFETY: the slot has `len` bytes, and nothing writes it while it is posted.
            let bytes = unsafe { std::slice::from_raw_parts(slot, len) };
            let written = match (len as u32).to_le_bytes()[..header].get(done..) {
                Some(length @ [_, ..]) => socket.write_vectored(&[length, bytes].map(IoSlice::new)),
                _ if len == 0 => socket.write(&[0]),
                _ => socket.write(&bytes[done - header..]),
            };
            moved(&self.ledger, link, written)
        })
    }

    #[inline(always)]
    fn read(&mut self, link: Link) -> Result<bool> {
        let Connection { sockets, receives, .. } = &mut self.connections[link];
        let Some(mut socket) = sockets.as_deref().map(|it| &it.messages) else {
            return Ok(receives.messages.is_empty());
        };
        receives.advance(0, |(slot, len), done| {
            // SAFETY: the slot has `len` bytes, and of the posted ones only this is in use.
            let room = unsafe { std::slice::from_raw_parts_mut(slot, len) };
            let read =
                if len == 0 { socket.read(&mut [0]) } else { socket.read(&mut room[done..]) };
            moved(&self.ledger, link, read)
        })
    }

    #[inline(always)]
    fn read_signals(&mut self, link: Link) -> Result<bool> {
        let Connection { sockets, awaited_signals, .. } = &mut self.connections[link];
        if let Some(mut socket) =
            sockets.as_deref().map(|it| &it.signals).filter(|_| *awaited_signals > 0)
        {
            let read = socket.read(&mut [0; 8][..8.min(*awaited_signals)]);
            *awaited_signals -= moved(&self.ledger, link, read)?.unwrap_or(0);
        }
        Ok(*awaited_signals == 0)
    }

    /// Call when the link has nothing new.
    #[inline(always)]
    fn missed(&mut self, link: Link) -> Result<()> {
        self.ledger.waiting(link);
        self.failure.take().map_or(Ok(()), Err)?;
        self.ledger.missed(link, clock::now)
    }

    #[inline(always)]
    fn serve(&mut self, link: Link) -> Result<()> {
        self.write(link).and_then(|_| self.read(link)).map(drop)
    }

    /// Keeps all links going until `is_done`, since the peer may be waiting for another of them.
    #[inline(always)]
    fn wait(
        &mut self,
        link: Link,
        mut is_done: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        while !is_done(self)? {
            self.missed(link)?;
            let mut others = (0..self.connections.len()).filter(|&other| other != link);
            others.try_for_each(|other| self.serve(other))?;
            self.ledger.relax();
        }
        Ok(())
    }

    /// The link's next message of unknown size, once all of it has come.
    fn take_unsized(&mut self, link: Link) -> Result<Option<Arrival>> {
        let Connection { sockets, header: (header, filled), receives, .. } =
            &mut self.connections[link];
        let Some(mut socket) = sockets.as_deref().map(|it| &it.messages) else { return Ok(None) };
        let len = |header: &[u8; 4]| u32::from_le_bytes(*header) as usize;
        if *filled < header.len() {
            *filled += moved(&self.ledger, link, socket.read(&mut header[*filled..]))?.unwrap_or(0);
            if *filled < header.len() {
                return Ok(None);
            }
            let slot = self.ledger.incoming(link, len(header))?;
            receives.messages.extend((len(header) > 0).then_some((slot, len(header))));
        }
        let len = len(header);
        if !self.read(link)? {
            return Ok(None);
        }
        self.connections[link].header.1 = 0;
        let slot = self.ledger.incoming(link, len)?;
        // SAFETY: the whole message is in the slot.
        unsafe { self.ledger.arrived(link, slot, len) };
        Ok(Some(Arrival { link, len }))
    }
}

impl Messaging for TcpEndpoint {
    #[inline(always)]
    fn send(&mut self, link: Link, len: usize) -> Result<()> {
        let slot = self.ledger.outgoing(link, len)?;
        self.connections[link].sends.messages.push_back((slot.cast_mut(), len));
        self.wait(link, |this| Ok(this.write(link)? || this.read(link).map(|_| false)?))?;
        self.ledger.count_sent(1, len);
        Ok(())
    }

    #[inline(always)]
    fn receive(&mut self, link: Link, len: usize) -> Result<()> {
        let slot = self.ledger.incoming(link, len)?;
        self.connections[link].receives.messages.push_back((slot, len));
        self.wait(link, |this| this.write(link).and_then(|_| this.read(link)))?;
        // SAFETY: the whole message is in the slot.
        unsafe { self.ledger.arrived(link, slot, len) };
        Ok(())
    }

    #[inline(always)]
    fn post_sends(
        &mut self,
        link: Link,
        count: usize,
        mut len: impl FnMut() -> usize,
    ) -> Result<()> {
        let mut slots = self.ledger.take_send_slots(link, count)?;
        for _ in 0..count {
            let (slot, len) = (slots.take(), len());
            // SAFETY: the slot is fresh.
            unsafe { self.ledger.load(link, slot, len) }?;
            self.connections[link].sends.messages.push_back((slot, len));
            self.ledger.count_sent(1, len);
        }
        self.write(link).map(drop)
    }

    #[inline(always)]
    fn post_receives(&mut self, link: Link, count: usize, len: usize) -> Result<()> {
        let mut slots = self.ledger.take_receive_slots(link, count, len)?;
        let Connection { receives, lens, .. } = &mut self.connections[link];
        receives.messages.extend((0..count).map(|_| (slots.take(), len)));
        lens.extend(std::iter::repeat_n(len, if self.ledger.is_checking() { count } else { 0 }));
        Ok(())
    }

    #[inline(always)]
    fn acknowledge(&mut self, link: Link) -> Result<()> {
        // Had the signal gone back on this socket, Linux would acknowledge less eagerly by itself.
        if let Some(sockets) = self.connections[link].sockets.as_deref() {
            let _only_a_hint = socket2::SockRef::from(&sockets.messages).set_tcp_quickack(false);
        }
        self.wait(link, |this| match this.connections[link].sockets.as_deref() {
            Some(sockets) => {
                Ok(moved(&this.ledger, link, (&sockets.signals).write(&[0]))?.is_some())
            }
            None => Ok(false),
        })
    }

    #[inline(always)]
    fn expect_acknowledgement(&mut self, link: Link) -> Result<()> {
        self.connections[link].awaited_signals += 1;
        Ok(())
    }

    #[inline(always)]
    fn reap(&mut self, link: Link) -> Result<()> {
        self.wait(link, |this| {
            Ok(this.write(link)? & this.read(link)? && this.read_signals(link)?)
        })?;
        self.try_reap(link).map(drop)
    }

    #[inline(always)]
    fn try_reap(&mut self, link: Link) -> Result<bool> {
        Ok(self.try_reap_sends(link)? & self.try_reap_receives(link)?)
    }

    #[inline(always)]
    fn try_reap_sends(&mut self, link: Link) -> Result<bool> {
        if !(self.write(link)? && self.read_signals(link)?) {
            return self.missed(link).map(|()| false);
        }
        // SAFETY: all of them are in the socket.
        unsafe { self.ledger.sends_reaped(link) };
        Ok(true)
    }

    #[inline(always)]
    fn try_reap_receives(&mut self, link: Link) -> Result<bool> {
        if !self.read(link)? {
            return self.missed(link).map(|()| false);
        }
        let lens = &mut self.connections[link].lens;
        if self.ledger.has_receives(link) {
            // SAFETY: all of them have come.
            unsafe { self.ledger.receives_reaped(link, |index| lens[index]) };
        }
        lens.clear();
        Ok(true)
    }

    /// Any of the thread's own links may have it, and they take turns.
    fn receive_unsized(&mut self, link: Link, wait: bool) -> Result<Option<Arrival>> {
        loop {
            for _ in 0..self.connections.len() {
                let arrival = self.take_unsized(self.next)?;
                self.next = (self.next + 1) % self.connections.len();
                if arrival.is_some() {
                    self.ledger.done(link);
                    return Ok(arrival);
                }
            }
            self.missed(link)?;
            (0..self.connections.len()).try_for_each(|other| self.write(other).map(drop))?;
            if !wait {
                return Ok(None);
            }
            self.ledger.relax();
        }
    }

    #[inline(always)]
    fn relax(&self) {
        self.ledger.relax();
    }
}

impl Endpoint for TcpEndpoint {
    #[inline(always)]
    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn landing_buffers(&mut self) -> Vec<Landing<'_>> {
        self.ledger.receive_buffers()
    }

    fn progress(&mut self) {
        let served = (0..self.connections.len()).try_for_each(|link| self.serve(link));
        self.failure = self.failure.take().or(served.err());
    }

    fn has_stray_message(&mut self) -> Result<bool> {
        let sockets = self.connections.iter().filter_map(|it| it.sockets.as_deref());
        let mut sockets = sockets.flat_map(|it| [&it.messages, &it.signals]);
        Ok(sockets.any(|socket| socket.peek(&mut [0]).is_ok_and(|len| len > 0)))
    }
}
