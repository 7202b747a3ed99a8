// Runs xunit tests where there is no SDK for `dotnet test`, as under Wine and QEMU.
using Xunit.Runners;

if (args is not [var assembly, _, ..])
{
    Console.Error.WriteLine("usage: TcpKv.Runner ASSEMBLY PART_OF_A_NAME... [-PART_TO_LEAVE_OUT...]");
    return 2;
}

string[] unwanted = [.. args[1..].Where(part => part.StartsWith('-')).Select(part => part[1..])];
string[] wanted = [.. args[1..].Where(part => !part.StartsWith('-'))];
var finished = new TaskCompletionSource<ExecutionCompleteInfo>(TaskCreationOptions.RunContinuationsAsynchronously);

// Not disposed: that throws unless the runner has already become idle, and the process is about to end.
var runner = AssemblyRunner.WithoutAppDomain(Path.Combine(AppContext.BaseDirectory, assembly + ".dll"));
runner.TestCaseFilter = test => wanted.Any(test.DisplayName.Contains) && !unwanted.Any(test.DisplayName.Contains);
runner.OnTestFailed = test => Console.WriteLine($"FAILED {test.TestDisplayName}\n{test.ExceptionMessage}\n{test.ExceptionStackTrace}");
runner.OnExecutionComplete = finished.SetResult;

// A run that hangs is ended from outside, and must have said where.
TimeSpan longTest = TimeSpan.FromSeconds(15);
string running = "";
using var reporter = new Timer(_ => Console.WriteLine($"Still running: {running}"));
runner.OnTestStarting = test =>
{
    running = test.TestDisplayName;
    reporter.Change(longTest, Timeout.InfiniteTimeSpan);
};

// Under Wine, tests that compute side by side can hang.
runner.Start(parallel: false);

ExecutionCompleteInfo run = await finished.Task;
int passed = run.TotalTests - run.TestsFailed - run.TestsSkipped;
Console.WriteLine($"{assembly}: {passed} passed, {run.TestsFailed} failed, {run.TestsSkipped} skipped, in {run.ExecutionTime:F0} s");
return passed > 0 && run.TestsFailed == 0 ? 0 : 1;
