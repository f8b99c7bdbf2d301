//! A map that is cheap to copy. Every job and step starts from the variables around it, and there can be very many.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// A shared layer up to this size is copied, so that the layers stay few.
const SMALL_LAYER: usize = 64;

/// Later layers win.
#[derive(Clone, Default)]
pub struct Layers<V>(Vec<Rc<BTreeMap<String, V>>>);

impl<V: Clone> Layers<V> {
    pub fn get(&self, name: &str) -> Option<&V> {
        self.0.iter().rev().find_map(|layer| layer.get(name))
    }

    pub fn insert(&mut self, name: String, value: V) {
        match self.0.last_mut().filter(|last| last.len() < SMALL_LAYER || Rc::strong_count(last) == 1) {
            Some(last) => drop(Rc::make_mut(last).insert(name, value)),
            None => self.0.push(Rc::new(BTreeMap::from([(name, value)]))),
        }
    }

    /// Puts `other` on top.
    pub fn stack(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn names(&self) -> BTreeSet<&str> {
        self.0.iter().flat_map(|layer| layer.keys()).map(String::as_str).collect()
    }
}

impl Layers<()> {
    pub fn extend(&mut self, names: impl Iterator<Item = String>) {
        names.for_each(|name| self.insert(name, ()));
    }
}
