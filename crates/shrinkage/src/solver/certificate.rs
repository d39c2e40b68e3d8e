//! The duality gap.
//!
//! The dual point is the model's residual, scaled until it is feasible. It must be orthogonal to every direction that
//! the penalty leaves free, which it is once the model has been minimised exactly along those. The gap is a sum of two
//! Fenchel-Young gaps, one for the loss and one for the penalty.

use std::ops::Range;

use super::irls::{Iterate, Predictor};
use super::newton::Newton;
use crate::error::Result;
use crate::linalg::{absolute_sum, dot, sum_blocks};
use crate::penalty::{Face, Operator, Workspace};

/// The penalty's side of the gap.
#[derive(Clone, Copy)]
pub(super) struct Dual {
    /// The factor that makes the residual feasible.
    pub(super) scale: f64,
    pub(super) slack: f64,
}

impl Dual {
    /// `value` is the penalty at `theta`. Where `theta` is zero, `gradient` may be an upper bound in magnitude if
    /// `penalty` is absolute.
    pub(super) fn new(
        penalty: &dyn Operator,
        strength: f64,
        [theta, gradient]: [&[f64]; 2],
        value: f64,
        work: &mut Workspace,
    ) -> Self {
        let scale = strength / penalty.dual_radius(gradient, theta, strength, work);
        Self { scale, slack: value + scale * dot(theta, gradient) + penalty.conjugate(gradient, scale, strength, work) }
    }
}

impl Iterate<'_> {
    /// The penalty's side on the model's own columns, given the penalty's `value`.
    pub(super) fn dual(&mut self, value: f64, free: &Free) -> Dual {
        let (theta, gradient) = (&self.theta[..], &self.model.gradient[..]);
        Dual::new(&*self.penalty, self.strength, [theta, gradient], value + free.leak, &mut self.work)
    }

    /// The loss's side, for the model's residual times `scale`. For a quadratic loss, `loss` is its value.
    pub(super) fn loss_gap(&mut self, scale: f64, loss: f64) -> f64 {
        let Some(predictor) = &self.predictor else { return (1.0 - scale).powi(2) * loss };
        self.model.read_rows(&self.theta);
        let (task, residual) = (self.model.task, &self.model.residual);
        let block = |rows: Range<usize>| {
            let quick = task.loss.is_concordant().then(|| predictor.concordant_gap(rows.clone(), residual, scale));
            let exact = || task.loss.gap(rows.start, &task.weights, &predictor.eta, &residual[rows], scale);
            quick.filter(|gap| gap.is_finite()).unwrap_or_else(exact)
        };
        let share =
            |rows: Range<usize>| rows.clone().step_by(256).map(|i| block(i..rows.end.min(i + 256))).sum::<f64>();
        task.runtime.reduce(residual.len(), residual.len() as f64, share, |a, b| a + b)
    }

    /// Whether rounding alone could break the dual constraints, and hide an optimum far beyond a row of huge entries
    /// whose loss has gone flat. No gap can be trusted then.
    pub(super) fn is_blurred(&mut self, objective: f64) -> bool {
        let (Some(predictor), task) = (&self.predictor, self.model.task) else { return false };
        let error = f64::EPSILON * absolute_sum(&predictor.slope);
        if error * task.widest <= 1e-6 * self.strength {
            return false;
        }
        let errors: Vec<f64> = task.features.iter().map(|feature| error * feature.curvature.sqrt()).collect();
        let dual = Dual::new(&*task.penalty, self.strength, [&vec![0.0; errors.len()], &errors], 0.0, &mut self.work);
        dual.scale < 1.0 || dual.slack > 1e-6 * objective
    }

    /// The gap at the current coefficients, which stay as they are. The model must cover all columns, and be anchored
    /// here and evaluated. Builds no Gram matrix.
    pub(super) fn gap_in_place(&mut self) -> Result<f64> {
        let (loss, value) = (self.loss(), self.penalty_value());
        let mut free = Free::new(self, Newton::matrix_free());
        let theta = if free.face.len() > 0 { self.theta.clone() } else { Vec::new() };
        let orthogonal = free.minimise(self)?;
        let (dual, least) = (self.dual(value, &free), self.loss());
        // The residual is orthogonal only up to rounding, whose effect grows with the distance to the optimum.
        let gap = (1.0 + 1e-6) * ((loss - least) + self.loss_gap(dual.scale, least) + dual.slack);
        if !theta.is_empty() {
            self.theta = theta;
            self.model.evaluate(&self.theta);
        }
        Ok(bounded(if orthogonal && !self.is_blurred(loss + value) { gap } else { f64::INFINITY }, loss + value))
    }
}

impl Predictor {
    /// A bound on the loss's gap over `rows` that needs no logarithm, or infinity if a dual slope is too far off.
    ///
    /// A row's curvature `h` decays no faster than `exp(-distance)`. So where the dual slope differs from the true one
    /// by `t h` with `abs(t) < 1`, the gap is at most `h (t + (1 - t) ln(1 - t))`, and so `h t^2 (1 + abs(t)) / 2`.
    #[rustfmt::skip]
    fn concordant_gap(&self, rows: Range<usize>, dual: &[f64], scale: f64) -> f64 {
        let (dual, slope, curvature) = (&dual[rows.clone()], &self.slope[rows.clone()], &self.curvature[rows]);
        sum_blocks(dual.len(), #[inline(always)] |rows, terms| {
            let inputs = dual[rows.clone()].iter().zip(&slope[rows.clone()]).zip(&curvature[rows]);
            for (term, ((dual, slope), curvature)) in terms.iter_mut().zip(inputs) {
                let error = (scale * dual - slope).abs();
                let t = error / (curvature + f64::MIN_POSITIVE);
                *term = if t < 0.5 { 0.5 * error * t * (1.0 + t) } else { f64::INFINITY };
            }
        })
    }
}

/// No objective is negative, so the objective itself bounds the gap, also when nothing else does.
pub(super) fn bounded(gap: f64, objective: f64) -> f64 {
    if gap < objective { gap.max(0.0) } else { objective }
}

/// The directions that the penalty leaves free.
pub(super) struct Free {
    pub(super) face: Face,
    /// What the rounding left in the slopes along them could hide of the gap.
    pub(super) leak: f64,
    newton: Newton,
}

impl Free {
    pub(super) fn new(iterate: &mut Iterate, newton: Newton) -> Self {
        Self { face: free_face(&*iterate.penalty, iterate.theta.len(), &mut iterate.work), leak: 0.0, newton }
    }

    /// Follows a change of the iterate's columns or penalty.
    pub(super) fn renew(&mut self, iterate: &mut Iterate) {
        self.face = free_face(&*iterate.penalty, iterate.theta.len(), &mut iterate.work);
    }

    /// Minimises the model along these directions. Returns whether its slope along them is then only rounding.
    pub(super) fn minimise(&mut self, Iterate { model, theta, .. }: &mut Iterate) -> Result<bool> {
        let face = &self.face;
        for attempt in 0..if face.len() > 0 { 6 } else { 0 } {
            let slopes: Vec<f64> = (0..face.len()).map(|k| face.sum(k, &model.gradient)).collect();
            let size =
                |k: usize| face.members(k).iter().map(|member| model.features[member.0].curvature.sqrt()).sum::<f64>();
            self.leak = (0..face.len())
                .map(|k| 2.0 * (slopes[k] * face.sum(k, theta)).abs() / face.members(k).len() as f64)
                .sum();
            let noise = model.magnitude(theta) * if attempt < 2 { 2e-14 } else { 1e-12 };
            if (0..face.len()).all(|k| slopes[k].abs() <= noise * size(k)) {
                return Ok(true);
            }
            if attempt == 5 {
                return Ok(false);
            }
            for (k, step) in self.newton.solve_exactly(model, face, &slopes)?.into_iter().enumerate() {
                face.members(k).iter().for_each(|&(column, sign)| theta[column] += sign * step);
            }
            model.evaluate(theta);
        }
        Ok(true)
    }
}

/// The free directions of `penalty` on `size` coefficients.
pub(super) fn free_face(penalty: &dyn Operator, size: usize, work: &mut Workspace) -> Face {
    let mut face = Face::default();
    penalty.face(&vec![0.0; size], None, 1.0, work, &mut face);
    face
}
