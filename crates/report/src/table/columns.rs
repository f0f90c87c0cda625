//! The columns that several tables have.

use itertools::Itertools;

use super::sheet::Column;
use crate::points::{self, Quantity};
use crate::record::{Outcome, Time, plain};
use crate::units::{self, number};

/// The columns that tell rows apart.
pub(super) struct Keys {
    pub transport: bool,
    pub params: Vec<String>,
}

impl Keys {
    pub fn of(outcomes: &[&Outcome]) -> Self {
        let settings = outcomes.iter().flat_map(|outcome| &outcome.params).unique();
        let params = settings.map(|(name, _)| name).duplicates().cloned().sorted().collect();
        Self { transport: !outcomes.iter().map(|it| &it.transport).all_equal(), params }
    }

    pub fn columns(&self, rows: &[&Outcome]) -> Vec<Column> {
        let param = |name: &String| {
            Column::key(&name.replace('_', "-"), rows, |it| it.params.get(name).map(plain))
        };
        let size = Column::key("size", rows, |it| Some(units::bytes(it.size)));
        let transport = |it: &&Outcome| self.transport.then(|| it.transport.clone());
        let transport = Column::key("transport", rows, transport);
        self.params.iter().map(param).chain([size, transport]).collect()
    }
}

pub(super) fn micros(seconds: f64) -> String {
    number(seconds * 1e6)
}

/// The sustained, the median and the best time per message of the job, a rank or a link.
#[derive(Clone, Copy)]
pub(super) struct Rate(pub [Option<f64>; 3]);

impl Rate {
    pub fn of((sustained, time): (f64, Time)) -> Self {
        Self([sustained, time.median, time.min].map(Some))
    }
}

/// The three rates in one unit, then the sustained one in messages if that unit is bytes.
pub(super) fn rate_columns(rows: &[(&Outcome, Option<Rate>)]) -> Vec<Column> {
    let quantity = points::quantity(rows.iter().map(|(outcome, _)| *outcome));
    let column = |index: usize, quantity: Quantity| {
        let title = format!("{}\n{}", ["sustained", "median", "best"][index], quantity.unit());
        Column::figures(&title, rows, |&(it, rate)| {
            Some(number(quantity.value(it, rate?.0[index]?)))
        })
    };
    let messages = (quantity != Quantity::MessageRate).then(|| column(0, Quantity::MessageRate));
    (0..3).map(|index| column(index, quantity)).chain(messages).collect()
}
