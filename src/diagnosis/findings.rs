//! What is to blame, and for what. Rates are in a reading's unit.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Side {
    Out,
    In,
}

impl Side {
    pub(super) const BOTH: [Self; 2] = [Self::Out, Self::In];

    pub(super) fn opposite(self) -> Self {
        Self::BOTH[1 - self as usize]
    }

    /// The flow that has `own` on this side.
    pub(super) fn flow(self, own: usize, partner: usize) -> [usize; 2] {
        if self == Self::Out { [own, partner] } else { [partner, own] }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Port(usize),
    /// The ports behind an uplink.
    Group(Vec<usize>),
    Pair([usize; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symptom {
    /// Alone, beside healthy flows that were measured in turn with it.
    Slow {
        rate: f64,
        healthy: f64,
    },
    /// All of a group's flows together, beside what is usual for so many; and one of them alone.
    Thin {
        rate: f64,
        usual: f64,
        alone: f64,
    },
    /// Slow at times, for so many seconds in all, and down to `rate` at worst.
    Fitful {
        seconds: f64,
        rate: f64,
        usual: f64,
    },
    Lossy {
        packets: u64,
        resent: u64,
    },
    /// Its host says so.
    Down,
    Dead,
    /// Only small messages arrive.
    Narrow,
    /// One of those two, with so many of the hosts that it has tried.
    Patchy {
        failed: usize,
        tried: usize,
        is_narrow: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub part: Part,
    /// None where it has no direction.
    pub side: Option<Side>,
    pub symptom: Symptom,
}

impl Part {
    pub fn ports(&self) -> &[usize] {
        match self {
            Self::Port(port) => std::slice::from_ref(port),
            Self::Group(ports) => ports,
            Self::Pair(ports) => ports,
        }
    }
}
