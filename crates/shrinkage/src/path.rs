//! Fits along a sequence of strengths.

use std::sync::Arc;

use crate::error::{Error, Result, check, check_memory, check_strengths};
use crate::fit::{Fit, Preprocessing, Shared};
use crate::penalty::{Layout, Strength};
use crate::solver::{Report, Session, Task};

/// Which strengths to fit. A strength replaces `lambda1`, or multiplies both strengths of a fusion penalty.
#[derive(Clone, Debug, PartialEq)]
pub enum Grid {
    /// A geometric sequence down from [`crate::Problem::lambda_max`]. For a pure ridge it spans almost no to almost
    /// all degrees of freedom.
    Automatic {
        /// How many.
        count: usize,
        /// The last over the first. By default `1e-2` with more columns than rows, else `1e-4`.
        min_ratio: Option<f64>,
    },
    /// These, in any order.
    Explicit(Vec<f64>),
    /// Only the penalty's own.
    Own,
}

impl Default for Grid {
    fn default() -> Self {
        Self::Automatic { count: 100, min_ratio: None }
    }
}

impl Grid {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Automatic { count, .. } => *count,
            Self::Explicit(strengths) => strengths.len(),
            Self::Own => 1,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_memory("the path", self.len().saturating_mul(32))?;
        match self {
            Self::Automatic { count: 0, .. } => Err(Error::invalid("n_strengths", "must be at least 1")),
            Self::Automatic { min_ratio: Some(ratio), .. } => {
                check("min_ratio", *ratio, "above 0 and below 1", |ratio| ratio > 0.0 && ratio < 1.0)
            }
            Self::Explicit(strengths) if strengths.is_empty() => Err(Error::invalid("strengths", "is empty")),
            Self::Explicit(strengths) => check_strengths("strengths", strengths),
            _ => Ok(()),
        }
    }

    pub(crate) fn strengths(&self, task: &Task, own: Strength, session: &mut dyn Session) -> Result<Vec<f64>> {
        let (count, min_ratio) = match (self, own) {
            (Self::Explicit(strengths), _) => return Ok(strengths.clone()),
            (Self::Own, Strength::Fixed(strength)) => return Ok(vec![strength]),
            (Self::Own, Strength::Auto) => (1, None),
            (&Self::Automatic { count, min_ratio }, _) => (count, min_ratio),
        };
        let reach = session.reach()?;
        let (mut top, mut ratio) = (reach.kinked, if task.features.len() > task.rows() { 1e-2 } else { 1e-4 });
        let mut auto = 0.1 * top;
        if top == 0.0 && reach.total_curvature > 0.0 {
            (top, auto) = (100.0 * reach.total_curvature, 0.1 * reach.mean_curvature);
            ratio = 1e-4 * reach.mean_curvature / top;
        } else if top == 0.0 {
            // Every strength gives the null model, so any positive ones will do.
            (top, auto) = (1.0, 0.1);
        }
        if *self == Self::Own {
            return Ok(vec![auto]);
        }
        Ok((0..count).map(|k| top * min_ratio.unwrap_or(ratio).powf(k as f64 / (count - 1).max(1) as f64)).collect())
    }
}

/// One point of a [`Path`], stored sparsely.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// The columns whose coefficients are not zero, in no particular order.
    pub columns: Vec<usize>,
    /// Their coefficients on the original scale.
    pub coefficients: Vec<f64>,
    /// The same on the optimisation scale, where ties are exact.
    pub theta: Vec<f64>,
    /// The intercept on the original scale.
    pub intercept: f64,
    /// The solver's account.
    pub report: Report,
}

/// A fit at every strength asked for, in the order asked.
#[derive(Clone)]
pub struct Path {
    strengths: Vec<f64>,
    points: Vec<Point>,
    shared: Arc<Shared>,
}

impl Path {
    pub(crate) fn new(strengths: Vec<f64>, points: Vec<Point>, shared: Arc<Shared>) -> Self {
        Self { strengths, points, shared }
    }

    pub(crate) fn solve(
        task: &Task,
        layout: &Layout,
        strengths: &[f64],
        mut session: Box<dyn Session + '_>,
    ) -> Result<Vec<Point>> {
        let mut order: Vec<usize> = (0..strengths.len()).collect();
        order.sort_by(|&a, &b| strengths[b].total_cmp(&strengths[a]));
        let (mut solutions, mut entries, mut probed) = (Vec::with_capacity(order.len()), 0, 0);
        for k in order {
            let solution = session.solve(strengths[k])?;
            // Small requests are not probed, so look ahead to all that has to be copied in the end.
            entries += 32 + solution.theta.len();
            if entries > probed {
                probed = entries + entries / 4;
                check_memory("the path", 6 * probed)?;
            }
            solutions.push((k, solution));
            task.runtime.finished_point()?;
        }
        drop(session);
        solutions.sort_unstable_by_key(|solution| solution.0);
        let point = |(_, solution): (usize, crate::solver::Solution)| {
            let entries = || solution.theta.iter().map(|&(k, value)| (&task.features[k], value));
            let point = Point {
                columns: solution.theta.iter().map(|entry| layout.column(entry.0)).collect(),
                coefficients: entries().map(|(feature, value)| feature.unit() * value).collect(),
                theta: entries().map(|entry| entry.1).collect(),
                intercept: solution.intercept - entries().map(|(f, value)| f.centre * (f.unit() * value)).sum::<f64>(),
                report: solution.report,
            };
            let finite = (point.intercept + point.report.objective).is_finite();
            finite
                .then_some(point)
                .ok_or(Error::invalid("x", "or the response is so large that the fit overflows: rescale it"))
        };
        solutions.into_iter().map(point).collect()
    }

    /// The number of points, which is at least one.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.points.len()
    }

    /// The strength of each point.
    pub fn strengths(&self) -> &[f64] {
        &self.strengths
    }

    /// The points, without the cost of building each [`Fit`].
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// How the columns were normalised.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.shared.preprocessing
    }

    /// The fit at the point `index`.
    ///
    /// # Panics
    ///
    /// If there is no such point.
    pub fn fit(&self, index: usize) -> Fit {
        Fit::new(self.strengths[index], &self.points[index], self.shared.clone())
    }

    /// Every fit in turn.
    pub fn fits(&self) -> impl Iterator<Item = Fit> {
        (0..self.len()).map(|index| self.fit(index))
    }
}
