version: 2
updates:
  - package-ecosystem: github-actions
    directories: [/, /action/cache]
    schedule: { interval: weekly }
    cooldown: { default-days: 7 }
    groups:
      actions: { patterns: ["*"] }
  - package-ecosystem: gomod
    directory: /
    schedule: { interval: weekly }
    cooldown: { default-days: 7 }
    groups:
      modules: { patterns: ["*"] }
  - package-ecosystem: docker
    directory: /
    schedule: { interval: monthly }
  - package-ecosystem: npm
    directory: /.ci/tools
    schedule: { interval: monthly }
    groups:
      test-tools: { patterns: ["*"] }
