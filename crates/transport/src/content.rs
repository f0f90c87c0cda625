//! Seeded message content, and the check that every message arrives whole, once and in order.

use std::sync::Mutex;

use super::Wiring;
use crate::{Result, failed, seed};

/// Gives messages their content and judges it. Links are numbered across the rank's threads.
pub trait Checker: Send + Sync {
    fn fill(&self, link: usize, message: &mut [u8]);
    fn check(&self, link: usize, message: &[u8]) -> Result<()>;

    /// Called before a batch in which a link carries `count` messages.
    fn announce(&self, _count: u64) {}

    /// Called when all ranks are done.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// The endless content that `key` stands for, from a word on. Adding lets the compiler make many
/// at once, where multiplying would not.
#[inline]
fn words(key: u64, first: usize) -> impl FnMut() -> u64 {
    let mut next = (key | 1).wrapping_mul(first as u64).wrapping_add(key);
    move || {
        let following = next.wrapping_add(key | 1);
        std::mem::replace(&mut next, following)
    }
}

/// Writes the bytes from `offset` on of that content.
pub fn fill(key: u64, offset: usize, bytes: &mut [u8]) {
    let lead = (offset.wrapping_neg() % 8).min(bytes.len());
    let (head, body) = bytes.split_at_mut(lead);
    head.copy_from_slice(&words(key, offset / 8)().to_le_bytes()[offset % 8..][..lead]);
    let ((whole, tail), mut word) = (body.as_chunks_mut(), words(key, offset.div_ceil(8)));
    whole.iter_mut().for_each(|bytes| *bytes = word().to_le_bytes());
    tail.copy_from_slice(&word().to_le_bytes()[..tail.len()]);
}

/// Writes the bytes from `offset` on of the region that records are gathered from. Each has odd
/// parity, so that records can be checked without knowing where they came from.
pub fn fill_source(offset: usize, bytes: &mut [u8]) {
    fill(0x9e37_79b9_7f4a_7c15, offset, bytes);
    bytes.iter_mut().for_each(|byte| *byte ^= u8::from(!has_odd_parity(*byte)) << 7);
}

#[inline]
pub fn has_odd_parity(byte: u8) -> bool {
    byte.count_ones() % 2 == 1
}

/// Where `bytes` first differs from what [`fill`] would write.
pub fn first_difference(key: u64, offset: usize, bytes: &[u8]) -> Option<usize> {
    let lead = (offset.wrapping_neg() % 8).min(bytes.len());
    let ((whole, _), mut word) = (bytes[lead..].as_chunks(), words(key, offset.div_ceil(8)));
    let differences =
        whole.iter().fold(0, |all, bytes| all | (u64::from_le_bytes(*bytes) ^ word()));
    let sound = if differences == 0 { lead..lead + 8 * whole.len() } else { 0..0 };
    (0..sound.start).chain(sound.end..bytes.len()).find(|&at| {
        let at_word = words(key, (offset + at) / 8)().to_le_bytes();
        bytes[at] != at_word[(offset + at) % 8]
    })
}

/// A rank of the job, and one of its threads.
type End = (usize, usize);

/// Content that depends on both ends, the message's number on its link, and its length.
pub struct Sequenced {
    seed: u64,
    /// How far out of order one link's messages can be seen: each link of the rank may have a
    /// wildcard receive under way.
    slack: u64,
    links: Vec<(End, End, Mutex<Numbering>)>,
}

/// A shorter message may fit another number's content by chance, and take that number. This is
/// harmless only between messages of one length, so each such length has a series of its own.
const UNMISTAKABLE_LEN: usize = 8;

#[derive(Default)]
struct Numbering {
    series: [Series; UNMISTAKABLE_LEN + 1],
    arrived: u64,
}

#[derive(Default)]
struct Series {
    sent: u64,
    /// One past the highest number received.
    received: u64,
    /// Lower numbers that have not come yet.
    missing: Vec<u64>,
}

impl Numbering {
    fn series_of(&mut self, message: &[u8]) -> &mut Series {
        &mut self.series[message.len().min(UNMISTAKABLE_LEN)]
    }
}

impl Sequenced {
    pub fn new(wiring: &Wiring, seed: u64) -> Self {
        let links = wiring.links().count() as u64;
        let slack = if wiring.dynamic.is_some() && links > 1 { 2 * links } else { 0 };
        let link = |(thread, peer): (usize, super::Peer)| {
            let [own, other] = [wiring.rank, peer.rank].map(|rank| wiring.job_rank(rank));
            ((own, thread), (other, peer.thread), Mutex::default())
        };
        Self { seed, slack, links: wiring.links().map(link).collect() }
    }

    fn key(&self, from: &End, to: &End, number: u64, len: usize) -> u64 {
        let [a, b, c, d, len] = [from.0, from.1, to.0, to.1, len].map(|part| part as u64);
        seed::derive([self.seed, a, b, c, d, number, len])
    }
}

impl Checker for Sequenced {
    fn fill(&self, link: usize, message: &mut [u8]) {
        let (own, peer, numbering) = &self.links[link];
        let mut numbering = numbering.lock().expect("a panic ends the job");
        let Series { sent, .. } = numbering.series_of(message);
        fill(self.key(own, peer, *sent, message.len()), 0, message);
        *sent += 1;
    }

    fn check(&self, link: usize, message: &[u8]) -> Result<()> {
        let (own, peer, numbering) = &self.links[link];
        let mut numbering = numbering.lock().expect("a panic ends the job");
        let (arrived, len) = (numbering.arrived, message.len());
        let Series { received, missing, .. } = numbering.series_of(message);
        let difference = |number| first_difference(self.key(peer, own, number, len), 0, message);
        let mut candidates = missing.iter().copied().chain(*received..=*received + self.slack);
        let Some(number) = candidates.find(|&number| difference(number).is_none()) else {
            return Err(failed!(
                "verification failed: message {arrived} from rank {} ({len} bytes) is wrong at \
                 byte {}; it was corrupted or cut short, or one was lost, repeated or \
                 misdelivered. Check the link, the adapter and the library",
                peer.0,
                difference(*received).unwrap_or(0),
            ));
        };
        missing.retain(|&other| other != number);
        missing.extend(*received..number);
        *received = (number + 1).max(*received);
        numbering.arrived += 1;
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        self.links.iter().try_for_each(|(_, (rank, _), numbering)| {
            let numbering = numbering.lock().expect("a panic ends the job");
            match numbering.series.iter().all(|series| series.missing.is_empty()) {
                true => Ok(()),
                false => Err(failed!("verification failed: a message from rank {rank} never came")),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Peer;

    /// A sender's messages of these lengths, and the checker of a receiver with this slack.
    fn link<const N: usize>(lens: [usize; N], slack: u64) -> ([Vec<u8>; N], Sequenced) {
        let end = |rank, peer| {
            let wiring =
                Wiring { rank, threads: vec![vec![Peer::with(peer, 0)]], ..Wiring::default() };
            Sequenced { slack, ..Sequenced::new(&wiring, 1) }
        };
        let (sender, mut messages) = (end(0, 1), lens.map(|len| vec![0; len]));
        messages.iter_mut().for_each(|message| sender.fill(0, message));
        (messages, end(1, 0))
    }

    #[test]
    fn short_lost_and_repeated_messages_are_caught() {
        for len in [3, 8, 20] {
            let ([first, second, third], receiver) = link([len; 3], 0);
            assert!(receiver.check(0, &first[..len - 1]).is_err());
            assert!(receiver.check(0, &second).is_err());
            receiver.check(0, &first).unwrap();
            assert!(receiver.check(0, &first).is_err());
            assert!(receiver.check(0, &third).is_err());
        }
    }

    #[test]
    fn threads_may_reorder_but_not_lose() {
        for len in [3, 8, 20] {
            let ([first, second, third], receiver) = link([len; 3], 2);
            receiver.check(0, &third).unwrap();
            receiver.check(0, &first).unwrap();
            assert!(receiver.check(0, &first).is_err());
            assert!(receiver.finish().is_err());
            receiver.check(0, &second).unwrap();
            receiver.finish().unwrap();
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(200))]

        #[test]
        fn sound_messages_pass_in_any_order_that_threads_can_give(
            lens in [&[0, 1, 1, 1, 2, 5, 8, 11][..]; 256].map(prop::sample::select),
            turns in prop::collection::vec(0..4usize, 256),
        ) {
            let (messages, receiver) = link(lens, 3);
            let mut held = [None; 4];
            let finished = messages.iter().zip(turns).map(|(next, thread)| held[thread].replace(next));
            for message in finished.collect::<Vec<_>>().into_iter().chain(held).flatten() {
                receiver.check(0, message).unwrap();
            }
            receiver.finish().unwrap();
        }

        #[test]
        fn any_flipped_bit_is_found(seed: u64, start in 0..50usize, len in 1..3000usize, at: usize, bit in 0..8) {
            let mut whole = vec![0; start + len];
            fill(seed, 0, &mut whole);
            let part = &mut whole[start..];
            prop_assert_eq!(first_difference(seed, start, part), None);
            part[at % len] ^= 1u8 << bit;
            prop_assert_eq!(first_difference(seed, start, part), Some(at % len));
        }
    }
}
