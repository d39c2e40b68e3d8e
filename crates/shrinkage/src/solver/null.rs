//! The null model: the best fit along the directions that the penalty leaves free.

use super::Termination;
use super::certificate::{Free, bounded};
use super::irls::{Iterate, MAX_HALVINGS, Method, Step};
use super::newton::Newton;
use crate::error::Result;

pub(super) struct NullFit {
    pub(super) termination: Termination,
    /// The duality gap at any strength for which the null model is optimal.
    pub(super) gap: f64,
}

/// Newton's method, exact at every step.
struct FreeNewton {
    free: Free,
    orthogonal: bool,
    first_loss: f64,
    last_loss: f64,
    /// Consecutive steps that moved some fitted value far while the loss barely fell.
    drifts: usize,
}

impl NullFit {
    pub(super) fn run(iterate: &mut Iterate, newton: Newton) -> Result<Self> {
        let (free, loss) = (Free::new(iterate, newton), iterate.loss());
        let mut method = FreeNewton { free, orthogonal: true, first_loss: loss, last_loss: loss, drifts: 0 };
        iterate.model.precise = true;
        let termination = iterate.minimise(&mut method, MAX_HALVINGS)?;
        let loss = iterate.loss();
        let gap = if method.orthogonal { iterate.loss_gap(1.0, loss) } else { f64::INFINITY };
        let (gap, converged) = (bounded(gap, loss), termination == Termination::Converged);
        let certified = gap <= 1e-10 * loss + 32.0 * iterate.rounding;
        Ok(Self { termination: if converged && !certified { Termination::Stalled } else { termination }, gap })
    }
}

impl Method for FreeNewton {
    fn check(&mut self, iterate: &mut Iterate, last: Option<Step>) -> Result<Option<Termination>> {
        let Some(last) = last else { return Ok(None) };
        let (model, weights) = (&iterate.model, &iterate.model.task.weights);
        let moves = model.change.iter().zip(weights).filter(|row| *row.1 > 0.0).map(|row| row.0.abs());
        let (furthest, loss) = (moves.fold(0.0, f64::max), iterate.loss());
        let fall = std::mem::replace(&mut self.last_loss, loss) - loss;
        // Toward an optimum at infinity each Newton step moves the fitted values by about one, for ever.
        self.drifts = if furthest > 0.3 && fall <= 1e-7 * self.first_loss { self.drifts + 1 } else { 0 };
        Ok(if self.drifts >= 4 {
            Some(Termination::Separated)
        } else if furthest <= 1e-7 || (furthest <= 0.3 && (last == Step::Failed || fall <= iterate.rounding)) {
            Some(Termination::Converged)
        } else {
            (iterate.counters.outer_iterations >= 500).then_some(Termination::IterationLimit)
        })
    }

    fn improve(&mut self, iterate: &mut Iterate) -> Result<()> {
        iterate.linearise(true)?;
        if iterate.predictor.is_none() {
            iterate.model.evaluate(&iterate.theta);
        }
        self.orthogonal = self.free.minimise(iterate)?;
        Ok(())
    }
}
