# The everyday commands. CONTRIBUTING.md says more.
export AWS_EC2_METADATA_DISABLED = true

.PHONY: help quick test lint api suite ci

help: ## list these commands
	@sed -n 's/^\([a-z]*\):.*## /make \1\t/p' Makefile

quick: ## run the tests, but for the slowest
	go test -short -timeout 30m ./...

test: ## run all tests that need only Go
	go test -timeout 30m ./...

lint: ## vet and lint the Go and the Python
	.ci/lint

api: ## record additions to the exported API
	.ci/api write

suite: ## run the integration suite NAME=...
	integration/run $(NAME)

ci: ## run all that a change must pass
	.ci/run
