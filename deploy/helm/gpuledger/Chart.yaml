apiVersion: v2
name: gpuledger
description: GPU metering and billing reconciliation
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
