# frozen_string_literal: true

# Preloaded into every Ruby process of a check. Records the results of RSpec, Minitest and test-unit.
# It requires no library, because an activated gem could conflict with the project's Gemfile.lock.
module AfkTestReports
  REPORT_DIR = ENV["AFK_TEST_REPORTS"]

  class << self
    def start_report(runner)
      return unless ENV.delete("AFK_TEST_REPORTS")

      @file = File.open("#{REPORT_DIR}/#{Process.pid}-#{Random.new_seed}.jsonl", "ab")
      @file.sync = true
      write_record("start") { { suite: runner } }
    rescue SystemCallError
      nil
    end

    # The block returns the record's fields. Its errors do not affect the runner.
    def write_record(event)
      return unless @file

      fields = { event: event }.merge(block_given? ? yield : {})
      @file.write("{#{fields.map { |key, value| "\"#{key}\":\"#{escape_json(value)}\"" }.join(",")}}\n")
    rescue StandardError
      nil
    end

    def escape_json(value)
      value.to_s[0, 2000].b.gsub(/["\\\x00-\x1f]/n) { |character| format("\\u%04x", character.ord) }
    end

    def find_file(test_class, method_name)
      File.expand_path(test_class.instance_method(method_name).source_location.first)
    rescue StandardError
      ""
    end
  end

  module RSpecReporter
    def initialize(*)
      AfkTestReports.start_report("rspec")
      super
    end

    { example_passed: "pass", example_failed: "fail", example_pending: "skip" }.each do |method_name, event|
      define_method(method_name) do |example|
        AfkTestReports.write_record(event) do
          file = File.expand_path(example.metadata[:rerun_file_path])
          # An example without a description is named after its line number.
          name = example.full_description.sub(/example at \S+\z/, "example")
          { suite: file, file: file, name: name, title: example.metadata[:description_args].first, output: example.exception }
        end
        super(example)
      end
    end

    def notify_non_example_exception(*)
      AfkTestReports.write_record("broken") { { suite: "rspec" } }
      super
    end

    def finish(*)
      AfkTestReports.write_record("end")
      super
    end
  end

  module MinitestReporter
    def start(*)
      @afk_is_recorded = AfkTestReports.start_report("minitest") # a test may create another reporter
      super
    end

    def record(result)
      return super unless @afk_is_recorded

      AfkTestReports.write_record(result.skipped? ? "skip" : result.passed? ? "pass" : "fail") do
        # A spec's name starts with its ordinal.
        { suite: result.klass, name: result.name.sub(/\Atest_\d{4}_/, ""), file: File.expand_path(result.source_location.first), output: result.failure }
      end
      super
    end

    def report(*)
      AfkTestReports.write_record("end") if @afk_is_recorded
      super
    end
  end

  module TestUnitMediator
    def run(*)
      AfkTestReports.start_report("test-unit")
      faults = []
      add_listener(Test::Unit::TestResult::FAULT) { |fault| faults << fault unless fault.is_a?(Test::Unit::Notification) }
      add_listener(Test::Unit::TestCase::FINISHED_OBJECT) do |test|
        failure = faults.find { |fault| fault.is_a?(Test::Unit::Failure) || fault.is_a?(Test::Unit::Error) }
        AfkTestReports.write_record(failure ? "fail" : faults.empty? ? "pass" : "skip") do
          { suite: test.class.name, name: test.local_name, file: AfkTestReports.find_file(test.class, test.method_name), output: failure&.message }
        end
        faults.clear
      end
      super.tap { AfkTestReports.write_record("end") }
    end
  end

  HOOKS = {
    "RSpec::Core::Reporter" => RSpecReporter,
    "Minitest::CompositeReporter" => MinitestReporter,
    "Test::Unit::UI::TestRunnerMediator" => TestUnitMediator
  }.freeze

  if REPORT_DIR
    get_name = Module.instance_method(:name) # a class may override `name`
    TracePoint.trace(:end) do |trace|
      hook = HOOKS[get_name.bind(trace.self).call]
      trace.self.prepend(hook) if hook
    end
  end
end
