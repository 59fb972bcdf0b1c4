# .gitlab-ci.yml
# Set HCLOUD_TOKEN, PROVISIONING_SSH_KEY (of type File) and SOPS_AGE_KEY as protected variables of the environment
# "production". No other job gets them then.
default:
  image: node:24
  before_script:
    - npm ci

check:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - npx --no -- provisioning apply --check

apply:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: production
  resource_group: production
  script:
    - npx --no -- provisioning plan --diff
    # Without --yes, a plan that would delete or replace something is refused.
    - npx --no -- provisioning apply --lock-timeout 10m
