//! Two-sided messages and gather lists over verbs.

use ibverbs_sys::{ibv_sge, ibv_wr_opcode};

use super::endpoint::{Kind, VerbsEndpoint, Waiting};
use super::queues::entry;
use crate::memory::View;
use crate::{Arrival, Gather, Link, Messaging, Span};
use crate::{Result, failed};

impl VerbsEndpoint {
    /// Makes sure that one more message can be staged: of a place in the post list, an entry in
    /// the send queue, and a credit.
    #[inline]
    fn make_room(&mut self, link: Link) -> Result<()> {
        let ready =
            |this: &Self| this.connections[link].has_room() && this.connections[link].credits > 0;
        if self.sends.staged() == self.depths.post_list || !ready(self) {
            self.post(link)?;
            self.poll_until(link, ready)?;
        }
        Ok(())
    }

    #[inline]
    fn stage_payload(
        &mut self,
        link: Link,
        data: *const u8,
        len: usize,
        signal: bool,
    ) -> Result<()> {
        self.make_room(link)?;
        self.ledger.count_sent(1, len);
        if len <= self.bound {
            self.stage_message(link, Kind::Payload, entry(data, len, self.sends.key), signal);
            return Ok(());
        }
        let connection = &mut self.connections[link];
        connection.pulls_due += 1;
        let pull = self.sends.pull_message(link, connection.posted, data, len);
        self.stage_message(link, Kind::Pull, pull, signal);
        Ok(())
    }

    #[inline]
    fn is_settled(&self, link: Link) -> bool {
        let connection = &self.connections[link];
        connection.has_sent_all() && connection.messages_due <= 0
    }

    /// Reads a large message out of its sender's memory, and says how long it was.
    fn pull(&mut self, link: Link, [address, len]: [u64; 2]) -> Result<usize> {
        let (remote, key) =
            self.connections[link].remote.ok_or_else(|| failed!("a pull without memory"))?;
        let remote =
            remote.subrange(address.wrapping_sub(remote.address()) as usize, len as usize)?;
        let data = self.ledger.incoming(link, remote.len())?;
        self.poll_until(link, |this| this.connections[link].has_room())?;
        let request = self.stage(
            link,
            ibv_wr_opcode::IBV_WR_RDMA_READ,
            entry(data, remote.len(), self.sends.key),
            true,
        );
        (request.wr.rdma.remote_addr, request.wr.rdma.rkey) = (remote.address(), key);
        self.post(link)?;
        let read = self.connections[link].posted;
        self.poll_until(link, |this| this.connections[link].completed >= read)?;
        // SAFETY: the read into the slot is complete.
        unsafe { self.ledger.arrived(link, data, remote.len()) };
        self.signal(link, Kind::Pulled).map(|()| remote.len())
    }

    #[inline]
    fn signal(&mut self, link: Link, kind: Kind) -> Result<()> {
        self.make_room(link)?;
        self.replenish()?;
        self.stage_message(link, kind, ibv_sge::default(), false);
        self.post(link)
    }
}

impl Messaging for VerbsEndpoint {
    /// Inline data is copied when it is posted, so only other messages are waited for.
    #[inline]
    fn send(&mut self, link: Link, len: usize) -> Result<()> {
        let wait = len > self.sends.inline.min(self.bound);
        self.stage_payload(link, self.ledger.outgoing(link, len)?, len, wait)?;
        self.post(link)?;
        if wait {
            let sent = self.connections[link].posted;
            let is_free = |this: &Self| {
                let connection = &this.connections[link];
                connection.completed >= sent && connection.pulls_due == 0
            };
            self.poll_until(link, is_free)?;
        }
        Ok(())
    }

    #[inline]
    fn receive(&mut self, link: Link, len: usize) -> Result<()> {
        self.post_receives(link, 1, len)?;
        self.connections[link].receives_posted -= 1;
        self.poll_until(link, |this| this.connections[link].messages_due <= 0)
    }

    #[inline]
    fn post_sends(
        &mut self,
        link: Link,
        count: usize,
        mut len: impl FnMut() -> usize,
    ) -> Result<()> {
        let mut slots = self.ledger.take_send_slots(link, count)?;
        for index in 0..count {
            let (data, len) = (slots.take(), len());
            // SAFETY: the slot is fresh.
            unsafe { self.ledger.load(link, data, len) }?;
            self.stage_payload(link, data, len, index + 1 == count)?;
        }
        self.post(link)
    }

    /// Receives are posted ahead, so this only notes what to wait for.
    #[inline]
    fn post_receives(&mut self, link: Link, count: usize, len: usize) -> Result<()> {
        let connection = &mut self.connections[link];
        if count > connection.receive_window - connection.receives_posted
            || len > self.ledger.size()
        {
            return Err(self.ledger.misuse(link));
        }
        connection.receives_posted += count;
        connection.messages_due += count as i64;
        Ok(())
    }

    #[inline]
    fn acknowledge(&mut self, link: Link) -> Result<()> {
        self.signal(link, Kind::Acknowledgement)
    }

    #[inline]
    fn expect_acknowledgement(&mut self, link: Link) -> Result<()> {
        self.connections[link].acknowledgements_due += 1;
        Ok(())
    }

    #[inline]
    fn reap(&mut self, link: Link) -> Result<()> {
        self.poll_until(link, |this| this.is_settled(link))?;
        self.connections[link].receives_posted = 0;
        // SAFETY: the last posted send was signalled and has completed; no receive uses a slot.
        unsafe {
            self.ledger.sends_reaped(link);
            self.ledger.receives_reaped(link, |_| 0);
        }
        Ok(())
    }

    #[inline]
    fn try_reap(&mut self, link: Link) -> Result<bool> {
        let is_settled = self.poll_once(link, |this| this.is_settled(link))?;
        if is_settled { self.reap(link).map(|()| true) } else { Ok(false) }
    }

    #[inline]
    fn try_reap_sends(&mut self, link: Link) -> Result<bool> {
        let is_done = self.poll_once(link, |this| this.connections[link].has_sent_all())?;
        if is_done {
            // SAFETY: the last posted send was signalled and has completed.
            unsafe { self.ledger.sends_reaped(link) };
        }
        Ok(is_done)
    }

    #[inline]
    fn try_reap_receives(&mut self, link: Link) -> Result<bool> {
        let is_done = self.poll_once(link, |this| this.connections[link].messages_due <= 0)?;
        if is_done {
            self.connections[link].receives_posted = 0;
        }
        Ok(is_done)
    }

    /// Takes the next message from any of the thread's links: its size came with the completion.
    #[inline]
    fn receive_unsized(&mut self, link: Link, wait: bool) -> Result<Option<Arrival>> {
        let has_message = |this: &Self| this.inbox.as_ref().is_none_or(|inbox| !inbox.is_empty());
        if !wait && !self.poll_once(link, has_message)? {
            return Ok(None);
        }
        self.poll_until(link, has_message)?;
        let next = self.inbox.as_mut().and_then(|inbox| inbox.pop_front());
        let Waiting { link, slot, mut len, kind } =
            next.ok_or_else(|| failed!("the pattern declared no receives of unknown size"))?;
        let data = self.receives.data(slot);
        // SAFETY: the receive is complete and has the buffer to itself; where there are pulls, a
        // buffer is aligned and has room for one.
        unsafe {
            match kind {
                Kind::Pull => {
                    len = self.pull(link, data.cast::<[u64; 2]>().read().map(u64::from_le))?
                }
                _ => self.ledger.arrived(link, data, len),
            }
        }
        self.release(link, slot);
        Ok(Some(Arrival { link, len }))
    }

    #[inline]
    fn relax(&self) {
        self.ledger.relax();
    }
}

impl Gather for VerbsEndpoint {
    #[inline]
    fn describe(&mut self, records: &[Span]) -> Result<()> {
        let before = self.sends.lists.len();
        for &span in records.iter().filter(|span| span.len > 0) {
            self.sends.lists.push(entry(
                self.ledger.record(span)?,
                span.len,
                self.sends.source_key,
            ));
        }
        let bytes = records.iter().map(|span| span.len).sum();
        self.sends.described.push((self.sends.lists.len() - before, bytes));
        Ok(())
    }

    #[inline]
    fn post_described(&mut self) -> Result<()> {
        let (count, mut list) = (self.sends.described.len(), self.sends.lists.as_mut_ptr());
        for index in 0..count {
            let (entries, bytes) = self.sends.described[index];
            self.make_room(0)?;
            let request =
                self.stage_message(0, Kind::Payload, ibv_sge::default(), index + 1 == count);
            (request.sg_list, request.num_sge) = (list, entries as i32);
            list = list.wrapping_add(entries);
            self.ledger.count_sent(1, bytes);
        }
        self.post(0)?;
        self.sends.lists.clear();
        self.sends.described.clear();
        Ok(())
    }
}
