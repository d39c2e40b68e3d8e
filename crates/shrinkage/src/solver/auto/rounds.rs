//! Minimises the penalised model on the working set.
//!
//! Each round asks the penalty for the face just ahead in the direction of steepest descent, which splits clusters and
//! frees zeros, and takes Newton's step on it, which merges them. Groups get an exact sweep first.

use crate::error::Result;
use crate::linalg::largest;
use crate::penalty::{Face, Traits};
use crate::solver::certificate::Free;
use crate::solver::irls::Iterate;
use crate::solver::newton::Newton;
use crate::solver::step::Stepper;
use crate::solver::sweep::Sweeper;

pub(super) struct Rounds {
    face: Face,
    newton: Newton,
    free: Free,
    sweeper: Sweeper,
    stepper: Stepper,
    traits: Traits,
    /// Rounds taken at this strength.
    taken: usize,
    /// The share of the wanted gap that the model is solved to.
    pub(super) caution: f64,
    /// Whether the model's residual is orthogonal to the free directions.
    pub(super) orthogonal: bool,
}

impl Rounds {
    pub(super) fn new(iterate: &mut Iterate) -> Self {
        Self {
            face: Face::default(),
            newton: Newton::default(),
            free: Free::new(iterate, Newton::default()),
            sweeper: Sweeper::default(),
            stepper: Stepper::default(),
            traits: iterate.model.task.penalty.traits(),
            taken: 0,
            caution: 1.0,
            orthogonal: true,
        }
    }

    /// Prepares for a new strength.
    pub(super) fn restart(&mut self, iterate: &mut Iterate) {
        (self.taken, self.caution) = (0, if iterate.predictor.is_some() { 0.3 } else { 1.0 });
        self.newton.next_problem();
        self.follow(iterate);
    }

    /// Follows a change of the working set.
    pub(super) fn follow(&mut self, iterate: &mut Iterate) {
        if self.free.face.len() > 0 {
            self.free.renew(iterate);
        }
    }

    pub(super) fn clusters(&self) -> usize {
        self.face.len()
    }

    pub(super) fn is_exhausted(&self, iterate: &Iterate) -> bool {
        self.taken >= if self.traits.faceted { 2000 + iterate.theta.len().min(8000) } else { 200_000 }
    }

    /// Runs until the model's relative gap is within `aim`, or progress stops.
    pub(super) fn minimise(&mut self, iterate: &mut Iterate, aim: f64, tolerance: f64) -> Result<()> {
        let (mut value, mut narrowest, mut idle) = (iterate.penalty_value(), f64::INFINITY, 0);
        loop {
            iterate.model.task.runtime.check()?;
            let mut loss = iterate.loss();
            let rounding = iterate.model.gram_rounding(&iterate.theta);
            let precise = iterate.predictor.is_none() && rounding > 0.05 * tolerance * (loss + value);
            if std::mem::replace(&mut iterate.model.precise, precise) != precise
                && iterate.predictor.is_none()
                && iterate.model.has_gram()
            {
                iterate.model.evaluate(&iterate.theta);
                loss = iterate.loss();
            }
            // The first round keeps the last strength's pattern, which says most about where to go.
            let (wanted, mut gap) = (self.caution * aim * (loss + value) + 0.5 * iterate.rounding, loss + value);
            if self.taken > 0 {
                self.orthogonal = self.free.minimise(iterate)?;
                let dual = iterate.dual(value);
                gap = (1.0 - dual.scale).powi(2) * loss + dual.slack;
                // However small the gap, a pattern that is plainly wrong gets one chance to split.
                let settled = self.taken > 1 || dual.scale >= 1.0 - 1e-10;
                if (gap <= wanted && settled) || idle >= 5 || self.is_exhausted(iterate) {
                    return Ok(());
                }
            }
            let accuracy = (0.3 * wanted / gap).powf(crate::solver::knob("PW", 1.0)).clamp(crate::solver::knob("AC", 0.03), 0.3);
            let fall =
                if self.traits.faceted && idle != 3 { self.newton_round(iterate, &mut value, accuracy)? } else { None };
            if fall.is_none() && self.stepper.propose(iterate, self.sweeper.reset()).is_some() {
                self.stepper.accept(iterate);
                iterate.model.evaluate(&iterate.theta);
                value = iterate.penalty_value();
            }
            let progress =
                fall.is_some_and(|fall| fall > iterate.rounding) || gap < 0.9 * narrowest || !self.traits.faceted;
            (self.taken, narrowest, idle) = (self.taken + 1, narrowest.min(gap), if progress { 0 } else { idle + 1 });
        }
    }

    /// One round. Keeps the penalty's `value` current, and returns how far the objective fell in Newton's step, or
    /// `None` if no part of that step helped.
    fn newton_round(&mut self, iterate: &mut Iterate, value: &mut f64, accuracy: f64) -> Result<Option<f64>> {
        let splitting = self.taken > 0;
        if splitting && (self.traits.grouped || self.newton.iterated) {
            self.sweeper.sweep(iterate);
            if iterate.model.gram().is_none() {
                iterate.model.correlate(&iterate.theta);
                iterate.model.forget_rows();
            }
            *value = iterate.penalty_value();
        }
        let Iterate { model, penalty, strength, theta, work, counters, .. } = iterate;
        let (before, face) = (self.face.len(), &mut self.face);
        face.clear();
        penalty.face(theta, splitting.then_some(&model.gradient), *strength, work, face);
        if splitting {
            face.limit_splits(16 + before / 4, 1e-13 * largest(&model.gradient));
        }
        if face.len() == 0 {
            return Ok(Some(0.0));
        }
        let slopes: Vec<f64> = (0..face.len()).map(|k| face.sum(k, &model.gradient) + face.clusters[k].slope).collect();
        let mut target = self.newton.target(model, face, &slopes, accuracy)?;
        counters.newton_steps += 1;
        let (start, gradient, mut values) = (theta.clone(), model.gradient.clone(), Vec::new());
        for attempt in 0..12 {
            target.clone_into(&mut values);
            face.project(&mut values);
            face.expand(&values, theta);
            model.evaluate(theta);
            let after = *strength * penalty.value(theta, work);
            // The trapezoid rule is exact for a quadratic, and unlike a difference of losses it does not cancel.
            let moves = theta.iter().zip(&start).zip(gradient.iter().zip(&model.gradient));
            let rise = 0.5 * moves.map(|((new, old), (a, b))| (new - old) * (a + b)).sum::<f64>() + (after - *value);
            if rise <= 1e-14 * *value {
                *value = after;
                return Ok(Some(-rise));
            }
            self.newton.disappoint();
            // Where the design lacks rank the step is huge, and only the part up to the face's edge means anything.
            let share = if attempt == 2 { face.first_exit(&target).min(0.4) } else { 0.4 };
            target
                .iter_mut()
                .zip(&face.clusters)
                .for_each(|(target, k)| *target = k.value + share * (*target - k.value));
        }
        theta.copy_from_slice(&start);
        model.evaluate(theta);
        Ok(None)
    }
}
