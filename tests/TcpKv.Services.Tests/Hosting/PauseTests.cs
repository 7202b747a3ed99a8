namespace TcpKv.Services.Tests;

public sealed class PauseTests
{
    [SkippableTheory, EveryContender(Baseline = false)]
    public void Clients_that_sent_on_time_are_answered_after_a_pause_longer_than_their_time_outs(string contender)
    {
        Skip.If(OperatingSystem.IsWindows(), "Windows has no SIGSTOP.");
        using var server = ServerProcess.Start(contender, "--IdleTimeoutSeconds", "1.5", "--FrameTimeoutSeconds", "1.5");
        Peer idle = server.Connect();
        Peer midFrame = server.Connect();
        midFrame.Send([1, 0, 1, 0, 1, 0]);
        midFrame.Receive(2);

        ProgramRun.Signal(server.Process.Id, "STOP");
        idle.Send([1, 0, 1, 0]);
        midFrame.Send([1, 0]);
        Assert.True(idle.IsSilentFor(TimeSpan.FromSeconds(2)));
        ProgramRun.Signal(server.Process.Id, "CONT");

        Assert.Equal([3, 0, 3, 0], [.. idle.Receive(2), .. midFrame.Receive(2)]);
    }
}
