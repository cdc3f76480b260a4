# For the blocks that also take covariances, or average snapshots.
parameters:
- id: covariance_input
  label: Input
  category: Estimator
  dtype: enum
  options: ['False', 'True']
  option_labels: [Snapshots, Covariances]
  hide: ${ 'none' if str(covariance_input) == 'True' else 'part' }
- id: average
  label: Average (snapshots)
  category: Estimator
  dtype: int
  default: '1'
  hide: ${ 'none' if average != 1 else 'all' if str(covariance_input) == 'True' else 'part' }

asserts:
- ${ "Average at least 1 snapshot, and covariances not at all" and (average == 1 or (average > 1 and str(covariance_input) != 'True')) }
