//! Messages under way, the ranks' clocks, and whose turn it is.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// A rank with nothing to wait for looks again after these nanoseconds.
const TICK: u64 = 10_000_000;
const LONGEST_RUN: u64 = 600_000_000_000;
/// After so many polls that found nothing, a rank has tried all its links.
const POLLS_BEFORE_SLEEP: u32 = 64;

/// How a network carries messages between the job's ranks. Times are in seconds.
pub trait Model: Send + 'static {
    /// Messages on one cable go one after the other.
    fn cable(&self, from: usize, _to: usize) -> usize {
        from
    }

    /// For a message that gets onto its cable at `time`. None loses it.
    fn passage(&mut self, from: usize, to: usize, len: usize, time: f64) -> Option<Passage>;
}

pub struct Passage {
    /// How long the message takes the cable.
    pub busy: f64,
    /// How much later it arrives.
    pub latency: f64,
}

/// The sender, a context that keeps traffic apart, and a tag.
pub(super) type Queue = (usize, u64, u32);

#[derive(Default)]
struct Rank {
    clock: u64,
    /// When it wants to run again; none once it has ended.
    wake: Option<u64>,
    /// The end of a send that it waits for.
    due: Option<u64>,
    misses: u32,
    mail: BTreeMap<Queue, VecDeque<(u64, Vec<u8>)>>,
}

struct State {
    model: Box<dyn Model>,
    ranks: Vec<Rank>,
    /// When each cable is free again.
    cables: BTreeMap<usize, u64>,
    turn: usize,
    has_panicked: bool,
}

/// The network, as one rank has it.
#[derive(Clone)]
pub(super) struct Network {
    shared: Arc<(Mutex<State>, Condvar)>,
    pub rank: usize,
}

impl Network {
    pub fn of_each(ranks: usize, model: impl Model) -> Vec<Self> {
        let all = (0..ranks).map(|_| Rank { wake: Some(0), ..Rank::default() }).collect();
        let (model, cables) = (Box::new(model), BTreeMap::new());
        let state = State { model, ranks: all, cables, turn: 0, has_panicked: false };
        let shared = Arc::new((Mutex::new(state), Condvar::new()));
        (0..ranks).map(|rank| Self { shared: shared.clone(), rank }).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> u64 {
        self.state().ranks[self.rank].clock
    }

    /// Sends over the model's cables, and says when the send is complete.
    pub fn send(&self, to: usize, (context, tag): (u64, u32), bytes: Vec<u8>) -> u64 {
        let state = &mut *self.state();
        let free = state.cables.entry(state.model.cable(self.rank, to)).or_default();
        let start = state.ranks[self.rank].clock.max(*free);
        let passage = state.model.passage(self.rank, to, bytes.len(), start as f64 / 1e9);
        let Some(Passage { busy, latency }) = passage else { return start };
        let [end, latency] = [start + (busy * 1e9).round() as u64, (latency * 1e9).round() as u64];
        *free = end;
        state.post(to, (self.rank, context, tag), end + latency, bytes);
        end
    }

    /// Sends beside the cables, in a microsecond.
    pub fn send_control(&self, to: usize, context: u64, bytes: Vec<u8>) {
        let mut state = self.state();
        let arrival = state.ranks[self.rank].clock + 1000;
        state.post(to, (self.rank, context, 0), arrival, bytes);
    }

    /// The earliest message that has arrived in a queue that `matches`.
    pub fn find(&self, matches: impl Fn(Queue) -> bool) -> Option<(Queue, usize)> {
        let own = &self.state().ranks[self.rank];
        let firsts = own.mail.iter().filter_map(|(&queue, mail)| Some((queue, mail.front()?)));
        let arrived = firsts.filter(|&(queue, message)| message.0 <= own.clock && matches(queue));
        arrived.min_by_key(|(_, message)| message.0).map(|(queue, it)| (queue, it.1.len()))
    }

    /// Takes a message that was found.
    pub fn take(&self, queue: Queue) -> Vec<u8> {
        let own = &mut self.state().ranks[self.rank];
        own.misses = 0;
        own.mail.get_mut(&queue).and_then(VecDeque::pop_front).expect("found").1
    }

    /// Whether a send that ends at this time is complete.
    pub fn has_reached(&self, time: u64) -> bool {
        let own = &mut self.state().ranks[self.rank];
        if time > own.clock {
            own.due = Some(own.due.map_or(time, |due| due.min(time)));
        }
        time <= own.clock
    }

    /// Call after a poll that found nothing, where the rank may have others to make.
    pub fn miss(&self) {
        let misses = {
            let own = &mut self.state().ranks[self.rank];
            own.misses += 1;
            own.misses
        };
        if misses >= POLLS_BEFORE_SLEEP {
            self.sleep();
        }
    }

    /// Lets the others run until something happens to this rank.
    pub fn sleep(&self) {
        let mut state = self.state();
        let own = &mut state.ranks[self.rank];
        let next = |mail: &VecDeque<(u64, _)>| {
            Some(mail.get(mail.partition_point(|message| message.0 <= own.clock))?.0)
        };
        let events = own.mail.values().filter_map(next).chain(own.due);
        (own.wake, own.due, own.misses) = (Some(events.fold(own.clock + TICK, u64::min)), None, 0);
        state.pass_turn(&self.shared.1);
        drop(state);
        self.wait_for_turn();
    }

    pub fn wait_for_turn(&self) {
        let waits = |state: &mut State| state.turn != self.rank && !state.has_panicked;
        let waited = self.shared.1.wait_while(self.state(), waits);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        assert!(!state.has_panicked, "another simulated rank has panicked");
        let own = &mut state.ranks[self.rank];
        own.clock = own.clock.max(own.wake.unwrap_or(0));
        assert!(own.clock < LONGEST_RUN, "the simulated job hangs");
    }

    pub fn leave(&self, has_panicked: bool) {
        let mut state = self.state();
        state.ranks[self.rank].wake = None;
        state.has_panicked |= has_panicked;
        state.pass_turn(&self.shared.1);
        self.shared.1.notify_all();
    }
}

impl State {
    fn post(&mut self, to: usize, queue: Queue, arrival: u64, bytes: Vec<u8>) {
        let rank = &mut self.ranks[to];
        let mail = rank.mail.entry(queue).or_default();
        let arrival = mail.back().map_or(arrival, |last| arrival.max(last.0));
        mail.push_back((arrival, bytes));
        rank.wake = rank.wake.map(|wake| wake.min(arrival));
    }

    fn pass_turn(&mut self, changed: &Condvar) {
        let wakes = self.ranks.iter().enumerate().filter_map(|(at, rank)| Some((rank.wake?, at)));
        if let Some((_, next)) = wakes.min().filter(|&(_, next)| next != self.turn) {
            self.turn = next;
            changed.notify_all();
        }
    }
}
