//! Maximum flows within sets of nodes, by Dinic's method, each starting from the flow that is already there.

use std::ops::Range;

use super::fused::Network;
use crate::linalg::Runtime;

const UNREACHED: u32 = u32::MAX;

/// The state of a flow, and a partition of the nodes that it does not cross.
#[derive(Default)]
pub(super) struct Flow<'a> {
    /// Once it has stopped, large cuts give up.
    pub(super) runtime: Option<&'a Runtime<'a>>,
    /// For each edge, how much more can go from its first node to its second, and back.
    room: Vec<[f64; 2]>,
    /// The nodes, with each set contiguous.
    order: Vec<u32>,
    /// For each node, where its set starts in `order`.
    sets: Vec<u32>,
    pending: Vec<Range<usize>>,
    /// Each node's distance from the sources.
    levels: Vec<u32>,
    /// How many of each node's arcs lead nowhere in this phase.
    spent: Vec<u32>,
    queue: Vec<u32>,
    pub(super) spare: Vec<f64>,
}

impl Flow<'_> {
    /// No capacity, and all nodes in one pending set.
    pub(super) fn reset(&mut self, network: &Network, size: usize) {
        self.room.clear();
        self.room.resize(network.edges.len(), [0.0; 2]);
        self.order.clear();
        self.order.extend(0..size as u32);
        for list in [&mut self.sets, &mut self.levels, &mut self.spent] {
            list.clear();
            list.resize(size, 0);
        }
        self.pending.clear();
        self.pending.push(0..size);
    }

    /// Adds `capacity` to an edge in both directions, of which `sent` is at once used from its first node on.
    pub(super) fn widen(&mut self, edge: usize, capacity: f64, sent: f64) {
        let [forward, backward] = self.room[edge];
        self.room[edge] = [forward + (capacity - sent), backward + (capacity + sent)];
    }

    pub(super) fn nodes(&self, set: Range<usize>) -> impl Iterator<Item = usize> {
        self.order[set].iter().map(|&node| node as usize)
    }

    /// Whether `node` was on the sources' side of the last cut.
    pub(super) fn reached(&self, node: usize) -> bool {
        self.levels[node] != UNREACHED
    }

    /// Makes the first `count` nodes of `set`, and the rest, two pending sets.
    pub(super) fn split(&mut self, set: Range<usize>, count: usize) {
        let middle = set.start + count;
        (middle..set.end).for_each(|at| self.sets[self.order[at] as usize] = middle as u32);
        self.pending.extend([set.start..middle, middle..set.end]);
    }

    /// Takes the next pending set of several nodes, having broken it into the parts that edges hold together.
    pub(super) fn next_connected(&mut self, network: &Network) -> Option<Range<usize>> {
        loop {
            let set = self.pending.pop()?;
            if set.len() < 2 {
                continue;
            }
            let (label, waiting) = (set.start as u32, self.pending.len());
            set.clone().for_each(|at| self.levels[self.order[at] as usize] = UNREACHED);
            self.queue.clear();
            for at in set.clone() {
                let start = self.queue.len();
                self.visit(self.order[at], 0);
                self.search(network, start, label, |room, _| room[0] + room[1] > 0.0, |_| false);
                self.pending
                    .extend((self.queue.len() > start).then(|| set.start + start..set.start + self.queue.len()));
            }
            if self.pending.len() == waiting + 1 {
                return self.pending.pop();
            }
            self.order[set].copy_from_slice(&self.queue);
            for part in &self.pending[waiting..] {
                self.order[part.clone()].iter().for_each(|&node| self.sets[node as usize] = part.start as u32);
            }
        }
    }

    fn visit(&mut self, node: u32, level: u32) {
        if self.levels[node as usize] == UNREACHED {
            (self.levels[node as usize], self.spent[node as usize]) = (level, 0);
            self.queue.push(node);
        }
    }

    /// Breadth-first search within the set `label` from the queue's entries from `next` on, along arcs that are
    /// `open`. Returns whether it met a `goal`.
    fn search(
        &mut self,
        network: &Network,
        mut next: usize,
        label: u32,
        open: impl Fn([f64; 2], usize) -> bool,
        goal: impl Fn(usize) -> bool,
    ) -> bool {
        let mut found = false;
        while let Some(&node) = self.queue.get(next) {
            found |= goal(node as usize);
            for &(other, edge) in network.arcs(node as usize) {
                let fresh = self.levels[other as usize] == UNREACHED && self.sets[other as usize] == label;
                if fresh && open(self.room[edge as usize], usize::from(other < node)) {
                    self.visit(other, self.levels[node as usize] + 1);
                }
            }
            next += 1;
        }
        found
    }

    /// Moves as much as the edges allow from the nodes of `set` whose `amounts` exceed `level` to those below it.
    /// Puts first the nodes that the remaining excess can reach, and returns their number. An excess of up to `noise`
    /// counts as none.
    pub(super) fn cut(
        &mut self,
        network: &Network,
        set: Range<usize>,
        amounts: &mut [f64],
        level: f64,
        noise: f64,
    ) -> usize {
        let label = set.start as u32;
        loop {
            if set.len() > 100 && self.runtime.is_some_and(Runtime::stopped) {
                return 0;
            }
            set.clone().for_each(|at| self.levels[self.order[at] as usize] = UNREACHED);
            self.queue.clear();
            for at in set.clone() {
                if amounts[self.order[at] as usize] > level + noise {
                    self.visit(self.order[at], 0);
                }
            }
            let sources = self.queue.len();
            if !self.search(network, 0, label, |room, way| room[way] > 0.0, |node| amounts[node] < level) {
                break;
            }
            for source in 0..sources {
                self.queue.truncate(sources);
                self.drain(network, self.queue[source], label, amounts, level, noise);
            }
        }
        let reached = self.queue.len();
        self.order[set].sort_unstable_by_key(|&node| self.levels[node as usize] == UNREACHED);
        reached
    }

    /// Sends the excess of `source` along shortest paths. The path so far is the tail of the queue, and each node on
    /// it leaves by its first arc that is not spent.
    fn drain(&mut self, network: &Network, source: u32, label: u32, amounts: &mut [f64], level: f64, noise: f64) {
        let (base, mut node) = (self.queue.len(), source as usize);
        while amounts[source as usize] > level + noise {
            let arc = |flow: &Self, node: u32| {
                let (other, edge) = network.arcs(node as usize)[flow.spent[node as usize] as usize];
                (edge as usize, usize::from(other < node))
            };
            if amounts[node] < level {
                let (excess, deficit) = (amounts[source as usize] - level, level - amounts[node]);
                let rooms =
                    self.queue[base..].iter().map(|&node| arc(self, node)).map(|(edge, way)| self.room[edge][way]);
                let sent = rooms.fold(excess.min(deficit), f64::min);
                for at in base..self.queue.len() {
                    let (edge, way) = arc(self, self.queue[at]);
                    self.room[edge][way] -= sent;
                    self.room[edge][1 - way] += sent;
                }
                amounts[node] = if sent == deficit { level } else { amounts[node] + sent };
                amounts[source as usize] = if sent == excess { level } else { amounts[source as usize] - sent };
                self.queue.truncate(base);
                node = source as usize;
                continue;
            }
            let arcs = &network.arcs(node)[self.spent[node] as usize..];
            let onward = arcs.iter().position(|&(other, edge)| {
                self.levels[other as usize] == self.levels[node] + 1
                    && self.sets[other as usize] == label
                    && self.room[edge as usize][usize::from((other as usize) < node)] > 0.0
            });
            self.spent[node] += onward.unwrap_or(arcs.len()) as u32;
            if let Some(onward) = onward {
                self.queue.push(node as u32);
                node = arcs[onward].0 as usize;
            } else if self.queue.len() > base {
                node = self.queue.pop().expect("the path is not empty") as usize;
                self.spent[node] += 1;
            } else {
                return;
            }
        }
    }
}
