//! The first messages of a job: ranks find links that work, and make a tree of them.
//!
//! A rank greets its usual parent, and then others in turn, until one that has already joined
//! welcomes it. The news goes up the tree, and rank 0 ends the call when all have joined or nobody
//! can be trying any more.

use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::ffi::{self, Comm, call};
use super::post::{Letter, PIECE, Tag};
use super::tree::{self, Tree, usual_parent};
use crate::control::{decode, encode};
use crate::seed;

/// The time that a rank is given to answer, before the next is greeted too.
const TURN: Duration = Duration::from_millis(400);
/// How much longer than anyone tries to join rank 0 waits for the news.
const MARGIN: Duration = Duration::from_millis(1500);

/// A library may deal messages over this many rails, and one that is dead holds up all that follow.
const RAILS: usize = 8;

/// A rank that could not be reached over MPI.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Absentee {
    pub rank: usize,
    /// It tells the rest through the launcher's name service, if there is one.
    pub host: Option<String>,
    /// Whether it heard from a rank of another host, and so is not cut off on its own.
    pub has_company: bool,
}

/// A rank, and its parent if it has joined.
type Entry = (usize, Option<usize>);

struct Caller<'a> {
    world: Comm,
    rank: usize,
    size: usize,
    host: &'a str,
    /// Greetings and welcomes, which may never arrive.
    letters: Vec<Letter>,
    /// The ranks that wait for a welcome.
    guests: Vec<usize>,
    has_company: bool,
}

/// The tree and, at rank 0, who is missing from it. None for a rank that has found no way in within
/// `patience`.
pub(super) fn hold(host: &str, patience: Duration) -> crate::Result<Option<(Tree, Vec<Absentee>)>> {
    let (world, start) = (Comm(ffi::world()), Instant::now());
    let (rank, size) = world.place()?;
    let (letters, guests, has_company) = Default::default();
    let mut caller = Caller { world, rank, size, host, letters, guests, has_company };
    let unusual = match rank {
        0 => caller.count(start + patience + MARGIN),
        _ => match caller.find_parent(start + patience) {
            Some(parent) => caller.report_to(parent),
            None => {
                caller.leave_word();
                return Ok(None);
            }
        },
    };
    let parent_of = |rank: usize| match unusual.binary_search_by_key(&rank, |entry| entry.0) {
        Ok(at) => unusual[at].1,
        Err(_) => Some(usual_parent(rank)),
    };
    for child in (1..size).filter(|&child| parent_of(child) == Some(rank)) {
        tree::send(child, &encode(&unusual), &mut std::thread::yield_now);
    }
    let (present, absent): (Vec<_>, Vec<_>) = (0..size).partition(|&it| parent_of(it).is_some());
    let absent = absent.into_iter().filter(|_| rank == 0).map(word_of).collect();
    Ok(Some((Tree::new(present, rank, |rank| parent_of(rank).unwrap_or(0)), absent)))
}

impl Caller<'_> {
    fn listen(&mut self) {
        while let Some((guest, host)) = self.world.take(None, Tag::Hello) {
            self.has_company |= host != self.host.as_bytes();
            self.guests.push(guest);
        }
        std::thread::yield_now();
    }

    /// Welcomes those who ask, and gives the next news from below.
    fn attend(&mut self) -> Vec<Entry> {
        self.listen();
        let welcome = |guest| self.world.send(guest, Tag::Welcome, vec![]);
        self.letters.extend(self.guests.drain(..).map(welcome));
        let news = std::iter::from_fn(|| self.world.take(None, Tag::Joined));
        news.flat_map(|(_, news)| decode::<Vec<Entry>>(news)).collect()
    }

    fn find_parent(&mut self, deadline: Instant) -> Option<usize> {
        let (rank, size) = (self.rank, self.size);
        // Lower ranks join sooner, but all of them may be out of reach.
        let drawn = (0..).map(|turn: u64| {
            seed::derive([rank as u64, turn]) as usize
                % if turn.is_multiple_of(2) { rank } else { size }
        });
        let near = [usual_parent(rank), rank - 1, (rank + 1) % size];
        let mut candidates =
            near.into_iter().chain(drawn.take(1000)).filter(|&it| it != rank).unique();
        let mut next = Instant::now();
        while Instant::now() < deadline {
            if Instant::now() >= next {
                let greet = |to| self.world.send(to, Tag::Hello, self.host.into());
                self.letters.extend(candidates.next().map(greet));
                next = Instant::now() + TURN;
            }
            self.listen();
            if let Some((parent, _)) = self.world.take(None, Tag::Welcome)
                && self.reaches_on_all_rails(parent)
            {
                return Some(parent);
            }
        }
        None
    }

    /// Open MPI moves on by one rail for each synchronous send.
    fn reaches_on_all_rails(&mut self, parent: usize) -> bool {
        let no_news = |_| self.world.send_alone(parent, Tag::Joined, encode(&Vec::<Entry>::new()));
        let (mut letters, start) = ((0..RAILS).map(no_news).collect_vec(), Instant::now());
        while !letters.iter_mut().all(Letter::is_delivered) {
            if start.elapsed() > 4 * TURN {
                self.letters.extend(letters);
                return false;
            }
            self.listen();
        }
        true
    }

    /// Passes news up until the call ends. Gives the entries that are not the usual ones.
    fn report_to(&mut self, parent: usize) -> Vec<Entry> {
        const ENTRIES_IN_PIECE: usize = PIECE / 12;
        let (mut news, mut last) = (vec![(self.rank, Some(parent))], None::<Letter>);
        loop {
            if !news.is_empty() && last.as_mut().is_none_or(Letter::is_delivered) {
                let piece = news.split_off(news.len().saturating_sub(ENTRIES_IN_PIECE));
                last = Some(self.world.send_alone(parent, Tag::Joined, encode(&piece)));
            }
            news.extend(self.attend());
            if let Some((_, mut end)) = self.world.take(Some(parent), Tag::Tree) {
                if end.len() == PIECE {
                    end.extend(tree::receive(parent, &mut std::thread::yield_now));
                }
                self.letters.extend(last);
                return decode(end);
            }
        }
    }

    /// The same at rank 0.
    fn count(&mut self, mut deadline: Instant) -> Vec<Entry> {
        let (mut parents, mut missing) = (vec![None; self.size], self.size - 1);
        while missing > 0 && Instant::now() < deadline {
            for (rank, parent) in self.attend() {
                (parents[rank], missing) = (parent, missing - 1);
                deadline = deadline.max(Instant::now() + MARGIN);
            }
        }
        let entries = parents.into_iter().enumerate().skip(1);
        entries.filter(|&(rank, parent)| parent != Some(usual_parent(rank))).collect()
    }

    fn leave_word(&self) {
        let word = CString::new(format!("{}{}", u8::from(self.has_company), self.host));
        let (service, word) = (service(self.rank), word.unwrap_or_default());
        // SAFETY: both strings are terminated, and a host's name is shorter than a port's may be.
        let _unnamed_without_a_service =
            unsafe { call!(MPI_Publish_name(service.as_ptr(), ffi::no_info(), word.as_ptr())) };
    }
}

impl Drop for Caller<'_> {
    /// Some libraries complain of messages that were never received.
    fn drop(&mut self) {
        while [Tag::Hello, Tag::Welcome].into_iter().any(|it| self.world.take(None, it).is_some()) {
        }
        self.letters.iter_mut().for_each(|letter| _ = letter.is_delivered());
    }
}

fn service(rank: usize) -> CString {
    CString::new(format!("rankbench-{rank}")).expect("no zero")
}

fn word_of(rank: usize) -> Absentee {
    let (service, mut word) = (service(rank), [0u8; ffi::MPI_MAX_PORT_NAME as usize + 1]);
    // SAFETY: the name is terminated, and there is room for the longest port.
    let found = unsafe {
        call!(MPI_Lookup_name(service.as_ptr(), ffi::no_info(), word.as_mut_ptr().cast()))
    };
    let word = found.ok().and_then(|()| CStr::from_bytes_until_nul(&word).ok()?.to_str().ok());
    let (company, host) = word.and_then(|word| word.split_at_checked(1)).unzip();
    Absentee { rank, host: host.map(String::from), has_company: company == Some("1") }
}
