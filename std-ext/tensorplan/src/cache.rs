//! A bounded cache of plans.

use crate::Result;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tensorplan_compiler::Compiled;

/// Keeps the plans that were used most recently.
pub struct PlanCache<K> {
    capacity: usize,
    contents: Mutex<Contents<K>>,
}

struct Contents<K> {
    /// Each plan, with the time of its last use.
    plans: HashMap<K, (Arc<Compiled>, u64)>,
    clock: u64,
    compilations: usize,
}

impl<K: Hash + Eq> PlanCache<K> {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            contents: Contents {
                plans: HashMap::new(),
                clock: 0,
                compilations: 0,
            }
            .into(),
        }
    }

    /// Compiling holds no lock, so other threads go on with their own plans.
    pub fn get_or_compile(
        &self,
        key: K,
        compile: impl FnOnce(&K) -> Result<Compiled>,
    ) -> Result<Arc<Compiled>> {
        let mut contents = self.lock();
        contents.clock += 1;
        let now = contents.clock;
        if let Some((plan, last_use)) = contents.plans.get_mut(&key) {
            *last_use = now;
            return Ok(plan.clone());
        }
        drop(contents);
        let plan = Arc::new(compile(&key)?);
        let mut contents = self.lock();
        contents.compilations += 1;
        if contents.plans.len() >= self.capacity {
            let oldest = contents.plans.values().map(|&(_, last_use)| last_use).min();
            contents
                .plans
                .retain(|_, (_, last_use)| Some(*last_use) != oldest);
        }
        contents.plans.insert(key, (plan.clone(), now));
        Ok(plan)
    }

    /// How many plans have been compiled.
    pub fn compilations(&self) -> usize {
        self.lock().compilations
    }

    fn lock(&self) -> MutexGuard<'_, Contents<K>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
