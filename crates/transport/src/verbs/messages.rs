//! Two-sided messages and gather lists over verbs.

use ibverbs_sys::ibv_sge;
use ibverbs_sys::ibv_wr_opcode::{IBV_WR_RDMA_READ, IBV_WR_SEND, IBV_WR_SEND_WITH_IMM};

use super::connection::{Connection, Held, Kind, QueuePair, deal};
use super::depths::PULL_BYTES;
use super::endpoint::VerbsEndpoint;
use super::sends::{Chain, entry};
use super::ticket::Stripe;
use crate::memory::View;
use crate::{Arrival, Gather, Link, Messaging, Span};
use crate::{Result, failed};

impl VerbsEndpoint {
    /// Sends `count` messages that `stage` adds, as many at a time as there is room for.
    #[inline(always)]
    fn send_all(
        &mut self,
        link: Link,
        mut count: usize,
        is_awaited: bool,
        mut stage: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while count > 0 {
            let room = |this: &Self| this.connections[link].least(QueuePair::room);
            let burst = room(self).min(self.depths.post_list) * self.depths.queue_pairs;
            if burst == 0 {
                self.poll_until(link, |this| room(this) > 0)?;
                continue;
            }
            let burst = burst.min(count);
            for _ in 0..burst {
                stage(self)?;
            }
            count -= burst;
            let Connection { pairs, next_send, completions_due, .. } = &mut self.connections[link];
            let sends = &mut self.sends;
            deal(pairs, next_send, sends.take_staged(), |pair, chain| {
                pair.return_credits(sends.request(chain.first));
                // Whether the queue pair's turn will not come again.
                let is_final = count < chain.step
                    && count + (chain.end - 1 - chain.first) % chain.step < chain.step;
                let before = pair.messages.posted;
                *completions_due += pair.post(sends, chain, is_awaited && is_final)?;
                pair.credits -= (pair.messages.posted - before) as usize;
                Ok(())
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn stage_payload(&mut self, link: Link, data: *const u8, len: usize) {
        self.ledger.count_sent(1, len);
        if len <= self.bound {
            self.sends.stage(IBV_WR_SEND, entry(data, len, self.memory.key));
        } else {
            self.stage_pull(link, data, len);
        }
    }

    /// Stages the message that asks the receiver to pull `len` bytes at `data`. It pulls in order,
    /// and no more than a window and one are due.
    #[inline(never)]
    fn stage_pull(&mut self, link: Link, data: *const u8, len: usize) {
        let (connection, ring) = (&mut self.connections[link], self.window + 1);
        let index = link * ring + connection.pulls % ring;
        (connection.pulls, connection.pulls_due) = (connection.pulls + 1, connection.pulls_due + 1);
        assert!((index + 1) * PULL_BYTES <= self.memory.pulls.len());
        let place = self.memory.pulls.as_ptr().wrapping_add(index * PULL_BYTES);
        // SAFETY: the place is inside the buffer and aligned, and the adapter is done with it.
        unsafe { place.cast::<[u64; 2]>().write([data.addr() as u64, len as u64].map(u64::to_le)) };
        let entry = entry(place, PULL_BYTES, self.memory.key);
        Kind::Pull.mark(self.sends.stage(IBV_WR_SEND_WITH_IMM, entry));
    }

    #[inline]
    fn is_settled(&self, link: Link) -> bool {
        let connection = &self.connections[link];
        connection.has_sent_all() && connection.messages_due <= 0
    }

    /// Reads a large message out of its sender's memory, and says how long it was.
    fn pull(&mut self, Stripe { link, number }: Stripe, [address, len]: [u64; 2]) -> Result<usize> {
        let (remote, key) =
            self.connections[link].remote.ok_or_else(|| failed!("a pull without memory"))?;
        let remote =
            remote.subrange(address.wrapping_sub(remote.address()) as usize, len as usize)?;
        let data = self.ledger.incoming(link, remote.len())?;
        self.poll_until(link, |this| this.connections[link].pairs[number].free_entries() > 0)?;
        let read = self.sends.stage(IBV_WR_RDMA_READ, entry(data, remote.len(), self.memory.key));
        (read.wr.rdma.remote_addr, read.wr.rdma.rkey) = (remote.address(), key);
        self.sends.take_staged();
        let Connection { pairs, completions_due, .. } = &mut self.connections[link];
        *completions_due += pairs[number].post(&mut self.sends, Chain::ONE, true)?;
        self.poll_until(link, |this| this.connections[link].completions_due == 0)?;
        // SAFETY: the read into the slot is complete.
        unsafe { self.ledger.arrived(link, data, remote.len()) };
        self.signal(link, Kind::Pulled).map(|()| remote.len())
    }

    /// It takes along the credits for all that has been received on its queue pair.
    #[inline]
    fn signal(&mut self, link: Link, kind: Kind) -> Result<()> {
        self.replenish()?;
        self.poll_until(link, |this| this.connections[link].pairs[0].room() > 0)?;
        self.connections[link].pairs[0].credits -= 1;
        self.post_header(Stripe { link, number: 0 }, kind)
    }
}

impl Messaging for VerbsEndpoint {
    /// Inline data is copied when it is posted, so only other messages are waited for.
    #[inline]
    fn send(&mut self, link: Link, len: usize) -> Result<()> {
        let (data, waits) =
            (self.ledger.outgoing(link, len)?, len > self.sends.inline.min(self.bound));
        self.send_all(link, 1, waits, |this| {
            this.stage_payload(link, data, len);
            Ok(())
        })?;
        if waits {
            let is_free = |this: &Self| {
                let connection = &this.connections[link];
                connection.completions_due == 0 && connection.pulls_due == 0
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
        self.send_all(link, count, true, |this| {
            let (data, len) = (slots.take(), len());
            // SAFETY: the slot is fresh.
            unsafe { this.ledger.load(link, data, len) }?;
            this.stage_payload(link, data, len);
            Ok(())
        })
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
        let Held { stripe, buffer, mut len, kind } =
            next.ok_or_else(|| failed!("the pattern declared no receives of unknown size"))?;
        let (link, data) = (stripe.link, std::ptr::with_exposed_provenance::<u8>(buffer as usize));
        // SAFETY: the receive is complete and has the buffer to itself; where there are pulls, a
        // buffer is aligned and has room for one.
        unsafe {
            match kind {
                Kind::Pull => {
                    len = self.pull(stripe, data.cast::<[u64; 2]>().read().map(u64::from_le))?
                }
                _ => self.ledger.arrived(link, data, len),
            }
        }
        self.release(stripe, Some(buffer));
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
        let (lists, key) = (&mut self.described.lists, self.memory.source_key);
        let before = lists.len();
        for &span in records.iter().filter(|span| span.len > 0) {
            lists.push(entry(self.ledger.record(span)?, span.len, key));
        }
        let bytes = records.iter().map(|span| span.len).sum();
        self.described.messages.push((lists.len() - before, bytes));
        Ok(())
    }

    #[inline]
    fn post_described(&mut self) -> Result<()> {
        let (mut index, mut list) = (0, self.described.lists.as_mut_ptr());
        self.send_all(0, self.described.messages.len(), true, |this| {
            let (entries, bytes) = this.described.messages[index];
            let request = this.sends.stage(IBV_WR_SEND, ibv_sge::default());
            (request.sg_list, request.num_sge) = (list, entries as i32);
            (index, list) = (index + 1, list.wrapping_add(entries));
            this.ledger.count_sent(1, bytes);
            Ok(())
        })?;
        self.described.lists.clear();
        self.described.messages.clear();
        Ok(())
    }
}
