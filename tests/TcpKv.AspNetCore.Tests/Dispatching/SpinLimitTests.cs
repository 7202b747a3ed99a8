using TcpKv.Engine.Diagnostics;
using TcpKv.HookProbe;

namespace TcpKv.AspNetCore.Tests.Dispatching;

public sealed class SpinLimitTests
{
    private const string Newer = "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit", Older = "COMPlus_ThreadPool_UnfairSemaphoreSpinLimit";
    private const string InConfig = "TCPKVTEST_SPIN_SETTING", Expected = "TCPKVTEST_IS_ZERO";

    [LoopTheory]
    [InlineData(false)]
    [InlineData(true, $"{InConfig}=0")]
    [InlineData(true, $"{Older}=0x00", $"{InConfig}=5")]
    [InlineData(false, $"{Newer}=a", $"{Older}=0", $"{InConfig}=0")]
    [InlineData(true, $"{Newer}=off", $"{Older}=5", $"{InConfig}=0")]
    public void The_spin_limit_is_read_as_the_runtime_reads_it(bool isZero, params string[] variables) => ChildProcess.Run(
        () =>
        {
            AppContext.SetData(SpinLimit.Setting, Environment.GetEnvironmentVariable(InConfig));
            bool expected = bool.Parse(Environment.GetEnvironmentVariable(Expected)!);
            Assert.Equal((expected, expected), ($"{PoolSpinning.ReadLimit()}" == "0", SpinLimit.IsZero));
        },
        [$"{Expected}={isZero}", .. variables]);
}
