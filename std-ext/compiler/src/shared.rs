//! Constants that are derived from others once, for all the plans that need them.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use tensorplan_graph::{Array, WeakArray};

/// Smaller constants are copied into each plan, and derived anew for it.
pub(crate) const SHARED_BYTES: usize = 16 * 1024;

/// Folded and packed weights, by what they were made from. Plans for every size of a program's
/// inputs then use one copy. It keeps nothing alive that no plan holds.
#[derive(Debug, Default)]
pub struct SharedConstants(Mutex<HashMap<Recipe, Vec<WeakArray>>>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Recipe {
    sources: Vec<WeakArray>,
    method: String,
}

impl SharedConstants {
    /// What `make` gives, unless it exists already. With the sources, `method` must decide it.
    pub(crate) fn derive<E>(
        &self,
        sources: &[&Array],
        method: impl FnOnce() -> String,
        make: impl FnOnce() -> Result<Vec<Array>, E>,
    ) -> Result<Vec<Array>, E> {
        if sources
            .iter()
            .all(|source| source.bytes().len() < SHARED_BYTES)
        {
            return make();
        }
        let recipe = Recipe {
            sources: sources.iter().map(|source| source.downgrade()).collect(),
            method: method(),
        };
        // Another thread that wants the same waits for it, and makes no second copy.
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(arrays) = known
            .get(&recipe)
            .and_then(|arrays| arrays.iter().map(WeakArray::upgrade).collect())
        {
            return Ok(arrays);
        }
        let arrays = make()?;
        if known.len() == known.capacity() {
            known.retain(|_, arrays| arrays.iter().all(|array| array.upgrade().is_some()));
        }
        known.insert(recipe, arrays.iter().map(Array::downgrade).collect());
        Ok(arrays)
    }
}
