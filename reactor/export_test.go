package reactor

// The loop's tests are outside the package, since the fake that they run on imports it.
const (
	DeadlineResolution = deadlineResolution
	StallTime          = stallTime
	AdmissionTime      = admissionTime
)
