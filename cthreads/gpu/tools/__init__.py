"""The public calls that inspect, simulate, time and export kernels."""
