//! Degrees of freedom.

use super::Task;
use super::certificate::free_face;
use super::factor::Factor;
use super::irls::Iterate;
use super::model::Model;
use crate::error::Result;
use crate::linalg::{Cholesky, Table, update};
use crate::penalty::{Face, Workspace};

/// The largest matrix that is inverted for the trace of a ridge's hat matrix.
const LARGEST: usize = 2000;

/// Counts the nonzero clusters, less what the penalty's curvature holds back.
///
/// A ridge's share is the exact trace where the clusters or the rows number at most [`LARGEST`], and otherwise treats
/// the columns as orthogonal. A group norm's share is exact for orthonormal groups (Yuan and Lin 2006).
pub(super) struct Freedom {
    /// Free directions that move no fitted value, such as a common shift of all levels of a factor.
    idle: usize,
    /// The rows that the coefficients can fit.
    rank: usize,
    /// For a ridge with more clusters than rows: the epoch and columns, and their scaled outer product.
    outer: Option<((usize, Vec<usize>), Table)>,
}

impl Freedom {
    pub(super) fn new(task: &Task) -> Result<Self> {
        let (free, mut idle) = (free_face(&*task.penalty, task.features.len(), &mut Workspace::default()), 0);
        for members in (0..free.len()).map(|k| free.members(k)) {
            let features = || members.iter().map(|member| task.features[member.0]);
            let mut curvature = task.features[members[0].0].curvature;
            if members.len() > 1 {
                let (all, mut image) = (features().collect::<Vec<_>>(), vec![0.0; task.weights.len()]);
                task.storage.multiply(&all, &vec![1.0; members.len()], &mut image, task.runtime);
                curvature = image.iter().zip(&task.weights).map(|(x, weight)| weight * x * x).sum();
            }
            idle += usize::from(curvature <= 1e-20 * features().map(|feature| feature.curvature).sum::<f64>());
        }
        task.runtime.check().map(|()| Self { idle, rank: task.rows() - usize::from(task.intercept), outer: None })
    }

    pub(super) fn of(&mut self, iterate: &mut Iterate) -> Result<f64> {
        let mut face = Face::default();
        iterate.penalty.face(&iterate.theta, None, iterate.strength, &mut iterate.work, &mut face);
        if !iterate.penalty.traits().faceted {
            return Ok(iterate.theta.iter().filter(|&&value| value != 0.0).count().min(self.rank) as f64);
        }
        let (size, ridged) = (face.len() as f64, face.clusters.iter().any(|cluster| cluster.ridge > 0.0));
        let (bends, mut freedom) = (std::mem::take(&mut face.bends), size);
        if ridged {
            iterate.linearise(true)?;
            freedom = self.ridge_trace(&iterate.model, &face, iterate.strength)?;
        }
        let model = &iterate.model;
        let held = |bend: &crate::penalty::Bend| {
            let columns = bend.clusters.clone().map(|k| face.members(k)[0].0);
            let count = bend.clusters.len() as f64;
            (count - 1.0) * bend.curvature / (bend.curvature + model.trace(columns) / count)
        };
        freedom *= 1.0 - bends.iter().map(held).sum::<f64>() / size.max(1.0);
        Ok((freedom - self.idle as f64).clamp(0.0, self.rank as f64))
    }

    fn ridge_trace(&mut self, model: &Model, face: &Face, strength: f64) -> Result<f64> {
        let trace = |k: usize| model.trace(face.members(k).iter().map(|member| member.0));
        let n = model.weights.len();
        if face.len() <= n.min(LARGEST) {
            let mut factor = Factor::default();
            if factor.follow(model, face)? {
                let diagonal = factor.inverse_diagonal()?;
                let shares = face.clusters.iter().zip(diagonal).map(|(cluster, entry)| 1.0 - cluster.ridge * entry);
                return Ok(shares.sum());
            }
        } else if n <= LARGEST {
            let key = (model.epoch, face.columns().map(|j| model.features[j].index).collect());
            let outer = match self.outer.take() {
                Some((known, outer)) if known == key && face.clusters.iter().all(|k| k.ridge > 0.0) => outer,
                _ => outer_product(model, face, |k| face.clusters[k].ridge.max(1e-9 * trace(k)) / strength)?,
            };
            let (mut system, mut cholesky) = (outer.clone(), Cholesky::default());
            self.outer = Some((key, outer));
            (0..n).for_each(|i| system.column_mut(i)[i] += strength);
            if cholesky.append(system)? {
                return Ok(n as f64 - strength * cholesky.inverse_diagonal()?.iter().sum::<f64>());
            }
        }
        Ok((0..face.len()).map(|k| trace(k) / (trace(k) + face.clusters[k].ridge)).sum())
    }
}

/// The lower triangle of `sum_k z_k z_k' / ridge(k)`, where `z_k` is cluster `k`'s column times the root weights.
fn outer_product(model: &Model, face: &Face, ridge: impl Fn(usize) -> f64) -> Result<Table> {
    let (Task { storage, runtime, .. }, n) = (model.task, model.weights.len());
    let (mut outer, mut panel) = (Table::zeros(n, n)?, Table::zeros(n, 128)?);
    let roots: Vec<f64> = model.weights.iter().map(|weight| weight.sqrt()).collect();
    for start in (0..face.len()).step_by(128) {
        let count = 128.min(face.len() - start);
        for k in 0..count {
            let (features, signs): (Vec<_>, Vec<_>) =
                face.members(start + k).iter().map(|&(j, sign)| (model.features[j], sign)).unzip();
            let scale = ridge(start + k).sqrt().recip();
            storage.multiply(&features, &signs, panel.column_mut(k), runtime);
            update(panel.column_mut(k), &roots, move |x, root| scale * root * x);
        }
        outer.add_gram(panel.view().subcols(0, count).transpose());
        runtime.check()?;
    }
    Ok(outer)
}
