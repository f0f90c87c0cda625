//! What `diagnose` and `all-pairs` share: a diagnosis on the real fabric. Rank 0 decides, and the
//! others carry out its orders.

mod evidence;
mod flood;
mod greetings;
mod kernels;
mod layout;
mod leader;
mod member;
mod pace;
mod rounds;

pub use layout::TopologyOption;
pub use leader::Survey;

/// What the points of one step share.
pub struct Common {
    pub layout: layout::Layout,
    pub memory: greetings::Memory,
}

impl Common {
    pub fn new(topology: &TopologyOption) -> std::rc::Rc<Self> {
        Self { layout: layout::Layout::new(topology), memory: Default::default() }.into()
    }
}
