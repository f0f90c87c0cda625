//! The thread that ends a job which cannot go on: stalled, signalled, or failed on one rank.
//!
//! It never calls MPI. When a rank exits, the launcher ends the others. So that the job gives one
//! message, each rank waits a little longer than the one below it before it speaks.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use itertools::Itertools;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGTERM};

use super::Journal;
use crate::host::launcher::Hydra;
use crate::transport::Pulse;
use crate::{Error, failed, units};

const TICK: Duration = Duration::from_millis(50);
/// After this long without progress, rank 0 saves: the launcher may kill it without warning.
const SAVE_AFTER: Duration = Duration::from_millis(150);
/// Rank 0's head start: its time to save, and the launcher's to notice that it has exited.
const FIRST_TURN: Duration = Duration::from_millis(850);
/// A rank that only waits for the others knows less than one that waits for a message.
const BYSTANDER_DELAY: Duration = Duration::from_millis(2500);
/// Starting and stopping MPI can be slow on a large machine, whatever the timeout.
const START_UP: Duration = Duration::from_secs(60);
/// MPICH 4.0 can hang in MPI_Finalize over TCP, and its launcher can end a job cleanly.
const HYDRA_STOP: Duration = Duration::from_secs(2);
/// Open MPI's launcher sends SIGCONT a second before it sends SIGTERM.
const QUIET_AFTER_SIGCONT: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub(crate) struct Watchdog(Arc<Shared>);

struct Shared {
    scene: Mutex<Scene>,
    timeout: Duration,
    control: Pulse,
    /// The first error or panic on this rank.
    failure: OnceLock<Error>,
    journal: OnceLock<Arc<Journal>>,
    /// The job's exit status, once only stopping MPI is left.
    status: OnceLock<u8>,
    hydra: Option<Hydra>,
}

/// What the rank is doing.
#[derive(Default)]
struct Scene {
    rank: usize,
    host: String,
    /// None while MPI starts or stops.
    doing: Option<String>,
    pulses: Vec<Pulse>,
    /// Time for filling and checking buffers, which shows no progress.
    grace: Duration,
    /// Time that other ranks may need for their part.
    patience: Duration,
}

impl Watchdog {
    /// Starts the thread, and routes panics and signals to it.
    pub fn start(timeout: Duration, rank: usize, host: String) -> Self {
        let scene = Mutex::new(Scene { rank, host, ..Scene::default() });
        let shared = Shared {
            scene,
            timeout,
            control: Pulse::default(),
            failure: OnceLock::new(),
            journal: OnceLock::new(),
            status: OnceLock::new(),
            hydra: Hydra::detect(),
        };
        let watchdog = Self(Arc::new(shared));
        let (signal, continued) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        for number in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register_usize(number, signal.clone(), number as usize)
                .expect("a signal that can be caught");
        }
        signal_hook::flag::register(SIGCONT, continued.clone())
            .expect("a signal that can be caught");
        let watching = watchdog.clone();
        let thread = std::thread::Builder::new()
            .stack_size(1 << 20)
            .spawn(move || watching.watch(&signal, &continued));
        if thread.is_ok() {
            let told = watchdog.clone();
            std::panic::set_hook(Box::new(move |panic| told.take_over(panic)));
        }
        watchdog
    }

    /// The pulse of the control plane.
    pub fn control_pulse(&self) -> Pulse {
        self.0.control.clone()
    }

    pub fn set_rank(&self, rank: usize) {
        self.scene().rank = rank;
    }

    pub fn protect(&self, journal: Arc<Journal>) {
        self.0.journal.get_or_init(|| journal);
    }

    pub fn enter(&self, doing: Option<String>, grace: Duration) {
        let scene = &mut *self.scene();
        (scene.doing, scene.grace, scene.patience) = (doing, grace, Duration::ZERO);
        scene.pulses.clear();
    }

    /// The run is over: a library that cannot stop no longer changes its outcome.
    pub fn conclude(&self, status: u8) {
        self.enter(None, Duration::ZERO);
        self.0.status.get_or_init(|| status);
    }

    pub fn follow(&self, pulses: Vec<Pulse>) {
        self.scene().pulses = pulses;
    }

    /// A rank that waits for others cannot see their progress, so it goes by how long they need.
    pub fn expect(&self, seconds: f64) {
        self.scene().patience = Duration::from_secs_f64((10.0 * seconds).min(1e9));
    }

    fn scene(&self) -> MutexGuard<'_, Scene> {
        self.0.scene.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps a panicking thread from unwinding through buffers that a library may be using.
    fn take_over(&self, panic: &std::panic::PanicHookInfo) {
        let payload = panic.payload();
        let error = payload.downcast_ref::<Error>().cloned().unwrap_or_else(|| {
            let text = payload
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(payload.downcast_ref::<&str>().copied());
            let place = panic.location().map_or(String::new(), ToString::to_string);
            failed!(
                "panicked at {place}: {}; this is a bug in the pattern or in rankbench",
                text.unwrap_or("no message")
            )
        });
        self.0.failure.get_or_init(|| error);
        loop {
            std::thread::park();
        }
    }

    fn watch(&self, signal: &AtomicUsize, continued: &AtomicBool) -> ! {
        let (mut beats, mut moved, mut failed, mut quiet_until) =
            (0, Instant::now(), None, Instant::now());
        loop {
            std::thread::sleep(TICK);
            let (now, scene) = (Instant::now(), self.scene());
            let seen = scene
                .pulses
                .iter()
                .chain([&self.0.control])
                .fold(0, |sum: u64, it| sum.wrapping_add(it.beats()));
            if std::mem::replace(&mut beats, seen) != seen {
                moved = now;
            }
            // The job may have been suspended, which is no stall.
            if continued.swap(false, SeqCst) {
                (moved, quiet_until) = (now, now + QUIET_AFTER_SIGCONT);
            }
            if let Some(name) = signal_hook::low_level::signal_name(signal.load(SeqCst) as i32) {
                self.stop(scene.rank, &failed!("{name} came from the launcher or the user"));
            }
            let stopping = if self.0.hydra.is_some() { HYDRA_STOP } else { START_UP - TICK };
            if let Some(&status) =
                self.0.status.get().filter(|_| now - moved >= stopping + scene.turn())
            {
                crate::report::say(
                    "MPI hangs while it stops; the run was over, and is not affected",
                );
                self.exit(status, true);
            }
            let error = match self.0.failure.get() {
                Some(error) => (now - *failed.get_or_insert(now) >= scene.turn())
                    .then(|| scene.locate(error.clone())),
                None => scene.stall(now - moved, self.0.timeout),
            };
            if let Some(error) = error.filter(|_| now >= quiet_until) {
                self.announce("error", &error);
                self.exit(error.status(), true);
            }
            drop(scene);
            if let Some(journal) = self.0.journal.get().filter(|_| now - moved >= SAVE_AFTER) {
                journal.rescue(None);
            }
        }
    }

    /// Saves what was measured, and gives the job's one message.
    fn announce(&self, kind: &str, error: &Error) {
        let saved = self.0.journal.get().and_then(|journal| journal.rescue(Some(error)));
        let saved = saved.map_or(String::new(), |path| format!(". What was measured is in {path}"));
        crate::report::say(&format!("{kind}: {error}{saved}"));
    }

    /// Every rank gets the signal, and a launcher kills the rest as soon as one has exited. So the
    /// others leave rank 0 time to save and speak, and it leaves them time to tidy up.
    fn stop(&self, rank: usize, error: &Error) -> ! {
        if rank == 0 {
            self.announce("stopped", error);
            std::thread::sleep(2 * TICK);
        }
        self.exit(error.status(), rank == 0)
    }

    fn exit(&self, status: u8, ends_job: bool) -> ! {
        crate::transport::TRANSPORTS.iter().for_each(|kind| (kind.abandon)());
        if !ends_job {
            std::thread::sleep(FIRST_TURN);
        } else if let Some(hydra) = &self.0.hydra {
            hydra.abort(status);
        }
        signal_hook::low_level::exit(status.into())
    }
}

impl Scene {
    /// How long this rank lets the lower ones speak first.
    fn turn(&self) -> Duration {
        let place = if self.rank <= 8 { self.rank as u32 } else { 5 + self.rank.ilog2() };
        if place == 0 { Duration::ZERO } else { FIRST_TURN + 3 * TICK * place }
    }

    fn locate(&self, error: Error) -> Error {
        let doing = self.doing.as_ref().map_or(String::new(), |doing| format!(", at {doing}"));
        error.at(format!("rank {} on {}{doing}", self.rank, self.host))
    }

    fn stall(&self, still: Duration, timeout: Duration) -> Option<Error> {
        let waiting = self.pulses.iter().filter(|pulse| pulse.is_waiting()).collect_vec();
        let allowed = match (&self.doing, waiting.is_empty()) {
            (None, _) => timeout.max(START_UP),
            (_, true) => timeout + self.patience + BYSTANDER_DELAY,
            (_, false) => timeout,
        };
        if still < allowed + self.grace + self.turn() {
            return None;
        }
        let peers = waiting.iter().filter_map(|pulse| pulse.peer()).sorted().dedup().collect_vec();
        let whom = match peers[..] {
            [] if self.doing.is_none() => "MPI to start or stop".into(),
            [] => "the other ranks".into(),
            [rank] => format!("rank {rank}"),
            _ => format!("ranks {}", units::some_of(peers)),
        };
        Some(self.locate(failed!(
            "stalled for {} waiting for {whom}. A rank is stopped or dead, a link is down, or a \
             message was lost; if the link is only very slow, raise --timeout",
            humantime::format_duration(timeout)
        )))
    }
}
