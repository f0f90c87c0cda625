//! Control messages along a tree of links that are known to work, so that they need no other pair.
//!
//! They go in small pieces, one at a time, and so also pass a port whose MTU is too small.

use itertools::Itertools;

use super::ffi::{self, Comm};
use super::post::{PIECE, Tag};
use crate::control::{decode, encode};
use crate::{ControlPlane, Reduction};

/// From a rank, to a rank.
type Parcel = (usize, usize, Vec<u8>);

/// Rank 0 is the root.
pub(super) struct Tree {
    /// Each rank's number in `MPI_COMM_WORLD`, and its parent here.
    members: Vec<usize>,
    parents: Vec<usize>,
    own: usize,
    children: Vec<usize>,
}

/// A rank's parent unless that link is dead. With two children each, most pairs are not in the tree.
pub(super) fn usual_parent(rank: usize) -> usize {
    rank.saturating_sub(1) / 2
}

pub(super) fn send(to: usize, bytes: &[u8], idle: &mut dyn FnMut()) {
    // A short piece ends the message.
    let end = bytes.len().is_multiple_of(PIECE).then_some(&[][..]);
    for piece in bytes.chunks(PIECE).chain(end) {
        Comm(ffi::world()).send_alone(to, Tag::Tree, piece.into()).deliver(idle);
    }
}

pub(super) fn receive(from: usize, idle: &mut dyn FnMut()) -> Vec<u8> {
    let mut bytes = vec![];
    loop {
        let piece = Comm(ffi::world()).receive(from, Tag::Tree, idle);
        bytes.extend(&piece);
        if piece.len() < PIECE {
            return bytes;
        }
    }
}

impl Tree {
    /// `members` are in order, and have `own` among them. Each has the parent that `parent_of`
    /// gives it if all of those are members too.
    pub fn new(members: Vec<usize>, own: usize, parent_of: impl Fn(usize) -> usize) -> Self {
        let place = |rank| members.binary_search(&rank).ok();
        let others = members[1..].iter().map(|&rank| place(parent_of(rank)));
        let parents: Option<Vec<_>> = [Some(0)].into_iter().chain(others).collect();
        let parents = parents.unwrap_or_else(|| (0..members.len()).map(usual_parent).collect());
        let own = place(own).expect("a member");
        let children = (1..members.len()).filter(|&rank| parents[rank] == own).collect();
        Self { members, parents, own, children }
    }

    pub fn members(&self) -> &[usize] {
        &self.members
    }

    pub fn part(&self, members: &[usize]) -> Self {
        let parent_of =
            |rank| self.members[self.parents[self.members.partition_point(|&it| it < rank)]];
        let members = members.iter().map(|&rank| self.members[rank]).collect();
        Self::new(members, self.members[self.own], parent_of)
    }

    fn parent(&self) -> Option<usize> {
        (self.own > 0).then(|| self.members[self.parents[self.own]])
    }

    /// Adds the children's bytes to this rank's, and passes them on. The root is left with all.
    fn up(&self, own: &mut Vec<u8>, add: impl Fn(&mut Vec<u8>, Vec<u8>), idle: &mut dyn FnMut()) {
        self.children.iter().for_each(|&child| add(own, receive(self.members[child], idle)));
        self.parent().into_iter().for_each(|parent| send(parent, own, idle));
    }

    fn down(&self, bytes: &mut Vec<u8>, idle: &mut dyn FnMut()) {
        self.parent().into_iter().for_each(|parent| *bytes = receive(parent, idle));
        self.children.iter().for_each(|&child| send(self.members[child], bytes, idle));
    }

    /// This rank, or its child, if `rank` is that one or below it.
    fn towards(&self, rank: usize) -> Option<usize> {
        let mut line = std::iter::successors(Some(rank), |&it| (it > 0).then(|| self.parents[it]));
        line.find(|&it| it == self.own || (it > 0 && self.parents[it] == self.own))
    }

    /// Carries parcels as far up as they must go, and keeps those for this rank and below.
    fn collect(&self, mut parcels: Vec<Parcel>, idle: &mut dyn FnMut()) -> Vec<Parcel> {
        for &child in &self.children {
            parcels.extend(decode::<Vec<Parcel>>(receive(self.members[child], idle)));
        }
        let (kept, others): (Vec<_>, Vec<_>) =
            parcels.into_iter().partition(|parcel| self.towards(parcel.1).is_some());
        self.parent().into_iter().for_each(|parent| send(parent, &encode(&others), idle));
        kept
    }
}

impl ControlPlane for Tree {
    fn place(&self) -> (usize, usize) {
        (self.own, self.members.len())
    }

    fn barrier(&self, idle: &mut dyn FnMut()) {
        self.reduce(&mut [], Reduction::Max, idle);
    }

    fn reduce(&self, values: &mut [u64], reduction: Reduction, idle: &mut dyn FnMut()) {
        let add = |own: &mut Vec<u8>, theirs: Vec<u8>| {
            for (own, &theirs) in own.as_chunks_mut().0.iter_mut().zip(theirs.as_chunks().0) {
                let [a, b] = [*own, theirs].map(u64::from_le_bytes);
                *own = reduction.of(a, b).to_le_bytes();
            }
        };
        let mut bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.up(&mut bytes, add, idle);
        self.down(&mut bytes, idle);
        values
            .iter_mut()
            .zip(bytes.as_chunks().0)
            .for_each(|(to, &it)| *to = u64::from_le_bytes(it));
    }

    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>, idle: &mut dyn FnMut()) {
        if root > 0 {
            bytes.truncate(if root == self.own { bytes.len() } else { 0 });
            self.up(bytes, Vec::extend, idle);
        }
        self.down(bytes, idle);
    }

    fn gather(&self, bytes: &[u8], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        let all = self.collect(vec![(self.own, 0, bytes.into())], idle).into_iter();
        all.sorted_unstable_by_key(|parcel| parcel.0).map(|parcel| parcel.2).collect()
    }

    fn exchange(&self, outgoing: &[(usize, Vec<u8>)], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        Comm(ffi::world()).exchange(outgoing, |peer| self.members[peer], idle)
    }

    fn relay(&self, outgoing: &[(usize, Vec<u8>)], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        let parcels = outgoing.iter().map(|(peer, bytes)| (self.own, *peer, bytes.clone()));
        let mut parcels = self.collect(parcels.collect(), idle);
        if let Some(parent) = self.parent() {
            parcels.extend(decode::<Vec<Parcel>>(receive(parent, idle)));
        }
        let mut ways = parcels.into_iter().into_group_map_by(|parcel| self.towards(parcel.1));
        let mut take = |way| ways.remove(&Some(way)).unwrap_or_default();
        self.children
            .iter()
            .for_each(|&child| send(self.members[child], &encode(&take(child)), idle));
        let mut own = take(self.own).into_iter().map(|(from, _, it)| (from, it)).into_group_map();
        let from =
            |(peer, _): &(usize, _)| own.get_mut(peer).and_then(Vec::pop).unwrap_or_default();
        outgoing.iter().map(from).collect()
    }

    fn split(&self, members: &[usize]) -> Box<dyn ControlPlane> {
        Box::new(self.part(members))
    }

    fn links(&self) -> Vec<[usize; 2]> {
        self.parents.iter().enumerate().skip(1).map(|(rank, &parent)| [parent, rank]).collect()
    }
}
