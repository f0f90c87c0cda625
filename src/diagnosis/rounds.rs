//! Lets the inquiries into several rails share their rounds. Each is written as if it were alone,
//! and is suspended whenever it has asked for one.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use itertools::Itertools;

use super::fabric::{Fabric, Flow, Reading};
use super::findings::Finding;
use crate::Result;

struct Request {
    flows: Vec<Flow>,
    purpose: &'static str,
    /// Whether all other rails must rest.
    is_alone: bool,
}

/// Where an inquiry leaves its request and its findings.
#[derive(Default)]
pub(super) struct Desk {
    request: RefCell<Option<Request>>,
    answer: Cell<Option<Vec<Reading>>>,
    pub findings: RefCell<Vec<Finding>>,
}

impl Desk {
    pub async fn run(
        &self,
        flows: Vec<Flow>,
        purpose: &'static str,
        is_alone: bool,
    ) -> Vec<Reading> {
        if flows.is_empty() {
            return vec![];
        }
        self.request.replace(Some(Request { flows, purpose, is_alone }));
        poll_fn(|_| self.answer.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

pub(super) fn findings(desks: &[Desk]) -> Vec<Finding> {
    desks.iter().flat_map(|desk| desk.findings.borrow().clone()).collect()
}

/// Runs the inquiries at `desks` to their ends. Gives what they return, and the count of rounds.
pub(super) fn conduct<T>(
    fabric: &mut dyn Fabric,
    desks: &[Desk],
    inquiries: impl Iterator<Item = impl Future<Output = T>>,
) -> Result<(Vec<T>, usize)> {
    let mut inquiries = inquiries.map(|inquiry| (Box::pin(inquiry), None)).collect_vec();
    for rounds in 0.. {
        for (inquiry, result) in inquiries.iter_mut().filter(|(_, result)| result.is_none()) {
            if let Poll::Ready(value) =
                inquiry.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                *result = Some(value);
            }
        }
        let is_alone = |desk: &Desk| desk.request.borrow().as_ref().map(|it| it.is_alone);
        let mut served = desks.iter().filter(|desk| is_alone(desk) == Some(false)).collect_vec();
        served.extend(
            desks.iter().find(|desk| is_alone(desk).is_some()).filter(|_| served.is_empty()),
        );
        let requests = served.iter().filter_map(|desk| desk.request.take()).collect_vec();
        let Some(first) = requests.first() else {
            return Ok((inquiries.into_iter().filter_map(|(_, result)| result).collect(), rounds));
        };
        fabric.hear(first.purpose, &findings(desks))?;
        let flows = requests.iter().flat_map(|it| it.flows.iter().copied()).collect_vec();
        let mut readings = fabric.run(&flows)?.into_iter();
        for (desk, request) in served.iter().zip(&requests) {
            desk.answer.set(Some(readings.by_ref().take(request.flows.len()).collect()));
        }
    }
    unreachable!("the rounds have no end")
}
