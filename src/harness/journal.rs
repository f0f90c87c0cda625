//! Rank 0's record, which the watchdog can save if the run ends badly.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Format, Output};
use crate::record::Record;
use crate::{Error, Result};

const SAVE_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Journal {
    state: Mutex<State>,
    outputs: Vec<(Format, Output)>,
}

struct State {
    record: Record,
    /// Whether this run has added a result. Until then, existing files are left alone.
    has_news: bool,
    is_saved: bool,
    is_closed: bool,
    next_save: Instant,
}

impl Journal {
    pub fn new(record: Record, outputs: Vec<(Format, Output)>) -> Self {
        let state = State {
            record,
            has_news: false,
            is_saved: true,
            is_closed: false,
            next_save: Instant::now(),
        };
        Self { state: Mutex::new(state), outputs }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<T>(&self, look: impl FnOnce(&Record) -> T) -> T {
        look(&self.state().record)
    }

    /// Changes the record, and saves it if that is due. Call it between samples.
    pub fn update(&self, change: impl FnOnce(&mut Record) -> Result<()>) -> Result<()> {
        let mut state = self.state();
        change(&mut state.record)?;
        state.has_news |= state.record.results.last().is_some_and(|last| last.skipped.is_none());
        state.is_saved = !state.has_news;
        let start = Instant::now();
        if !state.is_saved && start >= state.next_save {
            self.save(&mut state, |format, output| {
                format.follows_the_run() && output.file().is_some()
            })?;
            // A very large record is saved less often, so that saving never dominates the run.
            state.next_save = start + SAVE_EVERY.max(10 * start.elapsed());
        }
        Ok(())
    }

    /// Writes every output for the last time.
    pub fn close(&self, error: Option<&Error>) -> Result<()> {
        self.close_locked(&mut self.state(), error)
    }

    fn close_locked(&self, state: &mut State, error: Option<&Error>) -> Result<()> {
        if std::mem::replace(&mut state.is_closed, true) || (error.is_some() && !state.has_news) {
            return Ok(());
        }
        (state.record.complete, state.record.error) =
            (error.is_none(), error.map(Error::to_string));
        self.save(state, |_, _| true)
    }

    /// One output that fails does not keep the others from being written.
    fn save(&self, state: &mut State, wanted: impl Fn(Format, &Output) -> bool) -> Result<()> {
        state.is_saved = true;
        let outputs = self.outputs.iter().filter(|(format, output)| wanted(*format, output));
        outputs
            .map(|(format, output)| output.write(|to| format.write(&state.record, to)))
            .fold(Ok(()), Result::and)
    }

    /// Saves from the watchdog's thread: for good if there is an `error`. Says where the results are.
    pub fn rescue(&self, error: Option<&Error>) -> Option<&str> {
        // The main thread may be saving, or may have panicked while it held the lock.
        let tries = if error.is_some() { 50 } else { 1 };
        let pause = || std::thread::sleep(Duration::from_millis(10));
        let mut state =
            (0..tries).find_map(|_| self.state.try_lock().inspect_err(|_| pause()).ok())?;
        match error {
            Some(_) => self.close_locked(&mut state, error).ok()?,
            None if state.is_saved => return None,
            None => self
                .save(&mut state, |format, output| {
                    format.follows_the_run() && output.file().is_some()
                })
                .ok()?,
        }
        self.outputs.first().filter(|_| state.has_news).map(|(_, output)| output.name())
    }
}
