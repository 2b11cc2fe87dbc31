//! Shares out the time of sleeps among their roots, in one pass from the end of a trace to its start.
//!
//! At any moment each sleeper hangs below the thread that will wake it, so the threads form a forest. A tree's root is
//! the root of every sleep in it. Each thread counts the sleeps in its subtree, by the claim that they belong to. So a
//! root's change of state costs the same whether one thread waits behind it or a thousand.

use std::hash::Hash;

use foldhash::HashMap;

/// `Claim` is what a sleep's time is added to. `Root` is a thread's group with its state.
pub struct Forest<Claim, Root> {
    nodes: Vec<Node<Claim, Root>>,
    indexes: HashMap<u32, usize>,
    pub times_ns: HashMap<(Claim, Root), u64>,
}

struct Node<Claim, Root> {
    parent: Option<usize>,
    /// When its sleep began, which is when it will leave its parent.
    from_ns: u64,
    /// What it is while it has no parent.
    root: Root,
    /// The claims of its own sleep.
    own: Vec<(Claim, u32)>,
    /// The claims of its subtree, its own included, each with the number of sleeps.
    load: Vec<(Claim, u32)>,
    /// While it has no parent, the load's time after this has been added.
    settled_ns: u64,
}

impl<Claim: Copy + Eq + Hash, Root: Copy + Eq + Hash> Forest<Claim, Root> {
    pub fn new() -> Self {
        Self { nodes: Vec::new(), indexes: HashMap::default(), times_ns: HashMap::default() }
    }

    /// The node of a thread. A new one is `root`.
    pub fn node(&mut self, tid: u32, root: Root) -> usize {
        *self.indexes.entry(tid).or_insert_with(|| {
            self.nodes.push(Node { parent: None, from_ns: 0, root, own: Vec::new(), load: Vec::new(), settled_ns: 0 });
            self.nodes.len() - 1
        })
    }

    /// Before `now_ns` the thread is `root`, with these claims of its own.
    pub fn enter(&mut self, node: usize, now_ns: u64, root: Root, claims: impl Iterator<Item = Claim>) {
        let top = self.top(node);
        self.settle(top, now_ns);
        self.update_ancestors(node, subtract);
        let node = &mut self.nodes[node];
        subtract(&mut node.load, &node.own);
        node.own.clear();
        node.own.extend(claims.map(|claim| (claim, 1)));
        add(&mut node.load, &node.own);
        (node.parent, node.root, node.settled_ns) = (None, root, now_ns);
    }

    /// Hangs a thread that has just entered a sleep below its waker, back to `from_ns`. It stays a root if that would
    /// close a cycle.
    pub fn link(&mut self, node: usize, waker: usize, from_ns: u64, now_ns: u64) {
        let top = self.top(waker);
        if top != node {
            self.settle(top, now_ns);
            (self.nodes[node].parent, self.nodes[node].from_ns) = (Some(waker), from_ns);
            self.update_ancestors(node, add);
        }
    }

    /// Adds all time back to `now_ns`.
    pub fn finish(&mut self, now_ns: u64) {
        for node in 0..self.nodes.len() {
            if self.nodes[node].parent.is_none() {
                self.settle(node, now_ns);
            }
        }
    }

    /// Finds the root of a tree, and halves the way there. A thread can skip a parent whose sleep began before its own,
    /// since that parent stays in the tree for longer. This keeps a queue of threads behind one lock shallow.
    fn top(&mut self, mut node: usize) -> usize {
        while let Some(parent) = self.nodes[node].parent {
            let [below, above] = self.nodes.get_disjoint_mut([node, parent]).expect("no thread is its own parent");
            node = parent;
            if let Some(grandparent) = above.parent.filter(|_| above.from_ns <= below.from_ns) {
                subtract(&mut above.load, &below.load);
                (below.parent, node) = (Some(grandparent), grandparent);
            }
        }
        node
    }

    fn update_ancestors(&mut self, node: usize, update: impl Fn(&mut Vec<(Claim, u32)>, &[(Claim, u32)])) {
        let (load, mut next) = (std::mem::take(&mut self.nodes[node].load), self.nodes[node].parent);
        while let Some(ancestor) = next {
            update(&mut self.nodes[ancestor].load, &load);
            next = self.nodes[ancestor].parent;
        }
        self.nodes[node].load = load;
    }

    fn settle(&mut self, top: usize, now_ns: u64) {
        let top = &mut self.nodes[top];
        let time_ns = std::mem::replace(&mut top.settled_ns, now_ns).saturating_sub(now_ns);
        for &(claim, sleeps) in top.load.iter().filter(|_| time_ns > 0) {
            *self.times_ns.entry((claim, top.root)).or_default() += u64::from(sleeps) * time_ns;
        }
    }
}

fn add<Claim: Copy + Eq>(load: &mut Vec<(Claim, u32)>, more: &[(Claim, u32)]) {
    for &(claim, sleeps) in more {
        match load.iter_mut().find(|(known, _)| *known == claim) {
            Some((_, total)) => *total += sleeps,
            None => load.push((claim, sleeps)),
        }
    }
}

fn subtract<Claim: Copy + Eq>(load: &mut Vec<(Claim, u32)>, part: &[(Claim, u32)]) {
    for &(claim, sleeps) in part {
        let at = load.iter().position(|(known, _)| *known == claim).expect("a subtree is part of its ancestors' loads");
        load[at].1 -= sleeps;
        if load[at].1 == 0 {
            load.swap_remove(at);
        }
    }
}
