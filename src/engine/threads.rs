//! A rank's further threads, which sleep between passes.

use std::sync::mpsc::{Sender, channel};

use crate::failed;
use crate::transport::abort::end_job;

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Threads(Vec<Sender<Work>>);

impl Threads {
    /// Starts `work` on the thread of this number, and gives a way to wait for its result.
    pub fn start<T: Send + 'static>(
        &mut self,
        number: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Box<dyn FnOnce() -> T> {
        while self.0.len() <= number {
            let (sender, inbox) = channel::<Work>();
            let serve = move || inbox.into_iter().for_each(|work| work());
            if let Err(why) = std::thread::Builder::new().spawn(serve) {
                end_job(failed!(
                    "cannot start a thread: {why}; use fewer, or raise `ulimit -u` or `ulimit -v`"
                ));
            }
            self.0.push(sender);
        }
        let (sender, result) = channel();
        self.0[number]
            .send(Box::new(move || _ = sender.send(work())))
            .expect("a panic ends the job");
        Box::new(move || result.recv().expect("a panic ends the job"))
    }
}
