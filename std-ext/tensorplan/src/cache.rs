//! A bounded cache of plans.

use crate::Result;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tensorplan_compiler::Compiled;

/// Keeps the plans that were used most recently.
pub struct PlanCache<K, V = Compiled> {
    capacity: usize,
    contents: Mutex<Contents<K, V>>,
}

struct Contents<K, V> {
    /// Each plan, with the time of its last use.
    plans: HashMap<K, (Arc<V>, u64)>,
    clock: u64,
    compilations: usize,
}

impl<K: Hash + Eq, V> PlanCache<K, V> {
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

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let Contents { plans, clock, .. } = &mut *self.lock();
        let (plan, last_use) = plans.get_mut(key)?;
        *clock += 1;
        *last_use = *clock;
        Some(plan.clone())
    }

    /// Compiling holds no lock, so other threads go on with their own plans.
    pub fn get_or_compile(&self, key: K, compile: impl FnOnce(&K) -> Result<V>) -> Result<Arc<V>> {
        if let Some(plan) = self.get(&key) {
            return Ok(plan);
        }
        let plan = Arc::new(compile(&key)?);
        let mut contents = self.lock();
        contents.compilations += 1;
        if contents.plans.len() >= self.capacity {
            let oldest = contents.plans.values().map(|&(_, last_use)| last_use).min();
            contents
                .plans
                .retain(|_, (_, last_use)| Some(*last_use) != oldest);
        }
        contents.clock += 1;
        let now = contents.clock;
        contents.plans.insert(key, (plan.clone(), now));
        Ok(plan)
    }

    /// How many plans have been compiled.
    pub fn compilations(&self) -> usize {
        self.lock().compilations
    }

    fn lock(&self) -> MutexGuard<'_, Contents<K, V>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
