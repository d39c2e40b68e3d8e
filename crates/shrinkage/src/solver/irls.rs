//! The current point, and the one loop of iteratively reweighted least squares that moves it.

use std::borrow::Cow;
use std::sync::Arc;

use super::model::Model;
use super::{Counters, Task, Termination};
use crate::design::Feature;
use crate::error::Result;
use crate::linalg::{absolute_sum, dot, sum, update_with};
use crate::penalty::{Operator, Workspace};

/// Enough halvings of a step to reach the limit of rounding.
pub(super) const MAX_HALVINGS: usize = 60;

/// A solver's way to minimise the penalised [`Model`], and its stopping test.
pub(super) trait Method {
    /// Whether to stop. `last` is how the step before went, if there was one.
    fn check(&mut self, iterate: &mut Iterate, last: Option<Step>) -> Result<Option<Termination>>;

    /// Moves the coefficients toward the minimiser of a model anchored at them, and leaves it evaluated there.
    fn improve(&mut self, iterate: &mut Iterate) -> Result<()>;
}

/// How a step toward the model's minimiser went on the true loss.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Full,
    Damped,
    Failed,
}

/// Coefficients on some of the columns, with the model and the penalty on those columns.
pub(super) struct Iterate<'a> {
    pub(super) model: Model<'a>,
    pub(super) penalty: Arc<dyn Operator>,
    /// Positive.
    pub(super) strength: f64,
    pub(super) theta: Vec<f64>,
    pub(super) work: Workspace<'a>,
    pub(super) counters: Counters,
    /// `None` for a quadratic loss, which is its own model.
    pub(super) predictor: Option<Predictor>,
    /// Differences of the objective below this are rounding.
    pub(super) rounding: f64,
}

/// The linear predictor, and the true loss there with each row's weighted derivatives.
pub(super) struct Predictor {
    pub(super) eta: Vec<f64>,
    pub(super) slope: Vec<f64>,
    pub(super) curvature: Vec<f64>,
    loss: f64,
    constant: f64,
    trial: Vec<f64>,
}

impl Predictor {
    fn new(task: &Task) -> Self {
        let (n, offset) = (task.weights.len(), task.loss.observations().offset);
        let eta = (0..n).map(|i| task.first_intercept + offset.map_or(0.0, |offset| offset[i])).collect();
        let (slope, curvature, trial) = (vec![0.0; n], vec![0.0; n], vec![0.0; n]);
        let mut predictor =
            Self { eta, slope, curvature, loss: 0.0, constant: task.loss.constant(&task.weights), trial };
        predictor.evaluate(task);
        predictor.solve_intercept(task);
        predictor
    }

    fn evaluate(&mut self, task: &Task) {
        let share = task.runtime.share(self.eta.len(), 2.0 * self.eta.len() as f64);
        let mut losses = vec![0.0; self.eta.len().div_ceil(share)];
        let shares = self.slope.chunks_mut(share).zip(self.curvature.chunks_mut(share)).zip(&mut losses).enumerate();
        task.runtime.each(shares, |(k, ((slope, curvature), loss))| {
            *loss = task.loss.evaluate(k * share, &task.weights, &self.eta, slope, curvature);
        });
        self.loss = self.constant + losses.iter().sum::<f64>();
    }

    /// Makes the intercept exact for the current coefficients, by Newton's method within a bracket.
    pub(super) fn solve_intercept(&mut self, task: &Task) {
        let (mut low, mut high, mut at, mut reach) = (f64::NEG_INFINITY, f64::INFINITY, 0.0, 1.0);
        for _ in 0..if task.intercept { 200 } else { 0 } {
            let slope = sum(&self.slope);
            let newton = -slope / sum(&self.curvature);
            if !(newton.abs() > 1e-14) || high - low < 1e-14 {
                break;
            }
            if slope > 0.0 {
                high = at
            } else {
                low = at
            }
            // Far from the root an exponential moves Newton's method by only one a step, so stride out instead.
            let step = if newton.abs() > 0.5 { reach * newton.signum() } else { newton };
            let next = if low < at + step && at + step < high { at + step } else { 0.5 * (low + high) };
            self.eta.iter_mut().for_each(|eta| *eta += next - at);
            (at, reach) = (next, 2.0 * reach);
            self.evaluate(task);
            if newton.abs() < 1e-8 {
                break;
            }
        }
    }
}

impl<'a> Iterate<'a> {
    /// Zero coefficients on `features`, with the best intercept. Unless the loss is quadratic, not yet linearised.
    pub(super) fn new(task: &'a Task<'a>, features: Cow<'a, [Feature]>) -> Self {
        let (theta, mut model) = (vec![0.0; features.len()], Model::new(task, features));
        let predictor = (!task.loss.is_quadratic()).then(|| Predictor::new(task));
        let magnitude = match &predictor {
            Some(at) => {
                at.loss.abs() + at.constant.abs() + absolute_sum(&at.curvature) * (1.0 + task.first_intercept.abs())
            }
            None => {
                model.evaluate(&theta);
                model.loss(&theta) + f64::EPSILON * task.first_intercept.powi(2)
            }
        };
        let (penalty, work, counters) = (task.penalty.clone(), Workspace::under(task.runtime), Counters::default());
        Self {
            model,
            penalty,
            strength: 1.0,
            theta,
            work,
            counters,
            predictor,
            rounding: 8.0 * f64::EPSILON * magnitude,
        }
    }

    /// The true loss.
    pub(super) fn loss(&mut self) -> f64 {
        self.predictor.as_ref().map_or_else(|| self.model.loss(&self.theta), |predictor| predictor.loss.max(0.0))
    }

    pub(super) fn penalty_value(&mut self) -> f64 {
        self.strength * self.penalty.value(&self.theta, &mut self.work)
    }

    /// The intercept beside the task's features, which average zero whenever there is one.
    pub(super) fn intercept(&self) -> f64 {
        let task = self.model.task;
        let Some(predictor) = self.predictor.as_ref().filter(|_| task.intercept) else { return task.first_intercept };
        dot(&task.weights, &predictor.eta)
            - task.loss.observations().offset.map_or(0.0, |offset| dot(&task.weights, offset))
    }

    /// Anchors the model here, and with `reweight` gives it the loss's present curvature.
    pub(super) fn linearise(&mut self, reweight: bool) -> Result<()> {
        if let Some(predictor) = &self.predictor {
            if reweight || self.model.epoch == 0 {
                self.model.reweight(&predictor.curvature)?;
            }
            self.model.move_anchor(&self.theta, &predictor.slope);
        }
        Ok(())
    }

    /// Runs `method` until it stops, halving each step up to `max_halvings` times.
    pub(super) fn minimise(&mut self, method: &mut dyn Method, max_halvings: usize) -> Result<Termination> {
        let mut last = None;
        loop {
            let stop = method.check(self, last)?;
            self.model.task.runtime.check()?;
            if let Some(termination) = stop {
                return Ok(termination);
            }
            method.improve(self)?;
            last = Some(self.line_search(max_halvings));
        }
    }

    /// Backs the coefficients toward the anchor until the true objective falls enough.
    fn line_search(&mut self, max_halvings: usize) -> Step {
        let Self { model, penalty, strength, theta, work, counters, predictor: Some(predictor), rounding } = self
        else {
            return Step::Full;
        };
        model.read_rows(theta);
        let (before, mut after) =
            (*strength * penalty.value(&model.anchor, work), *strength * penalty.value(theta, work));
        let (objective, promised) =
            (predictor.loss + before, dot(&model.anchor_residual, &model.change) + after - before);
        std::mem::swap(&mut predictor.eta, &mut predictor.trial);
        let mut length = 1.0;
        for halvings in 0..=max_halvings {
            update_with(&mut predictor.eta, &predictor.trial, &model.change, move |_, eta, change| {
                eta + length * change
            });
            predictor.evaluate(model.task);
            if predictor.loss + after <= objective + 1e-4 * length * promised.min(0.0) + 8.0 * *rounding {
                counters.outer_iterations += 1;
                return if halvings == 0 { Step::Full } else { Step::Damped };
            }
            if halvings < max_halvings {
                (length, counters.outer_backtracks) = (0.5 * length, counters.outer_backtracks + 1);
                theta.iter_mut().zip(&model.anchor).for_each(|(theta, anchor)| *theta = 0.5 * (*theta + anchor));
                after = *strength * penalty.value(theta, work);
            }
        }
        std::mem::swap(&mut predictor.eta, &mut predictor.trial);
        theta.copy_from_slice(&model.anchor);
        predictor.evaluate(model.task);
        Step::Failed
    }
}
