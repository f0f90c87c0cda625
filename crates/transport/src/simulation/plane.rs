//! The control plane of a simulated job: every operation is a swap among all of a group's ranks.

use std::cell::Cell;

use super::network::Network;
use crate::{ControlPlane, Reduction, seed};

pub(super) struct SimulatedPlane {
    pub network: Network,
    members: Vec<usize>,
    context: u64,
    splits: Cell<u64>,
}

impl SimulatedPlane {
    pub fn new(network: Network, members: Vec<usize>, context: u64) -> Self {
        Self { network, members, context, splits: 0.into() }
    }

    fn swap(
        &self,
        context: u64,
        outgoing: &[(usize, Vec<u8>)],
        idle: &mut dyn FnMut(),
    ) -> Vec<Vec<u8>> {
        let network = &self.network;
        for (peer, bytes) in outgoing {
            network.send_control(self.members[*peer], context, bytes.clone());
        }
        let receive = |(peer, _): &(usize, _)| loop {
            if let Some((queue, _)) = network.find(|it| it == (self.members[*peer], context, 0)) {
                return network.take(queue);
            }
            let before = network.now();
            idle();
            if network.now() == before {
                network.sleep();
            }
        };
        outgoing.iter().map(receive).collect()
    }

    fn all_gather(&self, bytes: &[u8], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        let outgoing: Vec<_> = (0..self.members.len()).map(|peer| (peer, bytes.into())).collect();
        self.swap(self.context, &outgoing, idle)
    }
}

impl ControlPlane for SimulatedPlane {
    fn place(&self) -> (usize, usize) {
        (self.members.partition_point(|&rank| rank < self.network.rank), self.members.len())
    }

    fn now(&self) -> u64 {
        self.network.now()
    }

    fn barrier(&self, idle: &mut dyn FnMut()) {
        self.all_gather(&[], idle);
    }

    fn reduce(&self, values: &mut [u64], reduction: Reduction, idle: &mut dyn FnMut()) {
        let own: Vec<_> = values.iter().flat_map(|value| value.to_ne_bytes()).collect();
        let all = self.all_gather(&own, idle);
        for (index, value) in values.iter_mut().enumerate() {
            let each = all.iter().map(|bytes| u64::from_ne_bytes(bytes.as_chunks().0[index]));
            *value = each.fold(0, |a, b| reduction.of(a, b));
        }
    }

    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>, idle: &mut dyn FnMut()) {
        *bytes = self.all_gather(bytes, idle).swap_remove(root);
    }

    fn gather(&self, bytes: &[u8], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        let all = self.all_gather(bytes, idle);
        if self.place().0 == 0 { all } else { vec![] }
    }

    fn exchange(&self, outgoing: &[(usize, Vec<u8>)], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        self.swap(!self.context, outgoing, idle)
    }

    fn split(&self, members: &[usize]) -> Box<dyn ControlPlane> {
        let members = members.iter().map(|&rank| self.members[rank]).collect();
        let context = seed::derive([self.context, self.splits.replace(self.splits.get() + 1)]);
        Box::new(Self::new(self.network.clone(), members, context))
    }
}
