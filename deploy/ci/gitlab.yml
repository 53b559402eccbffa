# Add this job to .gitlab-ci.yml, and adapt each line that is marked "yours".
# For the comment, store a project access token with the `api` scope in the masked variable MIRROR_CI_TOKEN.
replay:
  image: python:3.12 # yours: it needs git, bash and what your service needs
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    MIRROR_RESTORE: ./ci/restore "$$SIDE" # yours; GitLab turns $$ into $
    MIRROR_START: ./ci/serve "$$SIDE" "$$PORT" # yours
  script:
    - pip install "traffic-mirror[s3] @ $MIRROR_PACKAGE" # yours: a wheel's URL, or git+https://… of your copy
    - mirror ci s3://example-captures/shop # yours
  cache:
    key: mirror
    paths: [.mirror]
    when: always
  artifacts:
    when: always
    access: developer
    expire_in: 1 week
    paths: [mirror-run]
    reports:
      codequality: mirror-run/code-quality.json
