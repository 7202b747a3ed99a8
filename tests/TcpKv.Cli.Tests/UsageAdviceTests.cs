using TcpKv.Cli.Tests.Load;

namespace TcpKv.Cli.Tests;

public class UsageAdviceTests
{
    [Theory]
    [InlineData("laod", "Unknown command 'laod'. Did you mean load?")]
    [InlineData("readlog x", "Did you mean read-log?")]
    [InlineData("benchmark", "'tcpkv --help' lists the commands.")]
    [InlineData("--verison", "Did you mean --version?")]
    [InlineData("load --Conections 4", "Unknown option 'Conections'. Did you mean --Connections?")]
    [InlineData("LOAD --Duration 4", "Did you mean --DurationSeconds?")]
    [InlineData("load -Connections 4", "Did you mean --Connections?")]
    [InlineData("get k --Prot 1", "Did you mean --Port?")]
    [InlineData("get k --Pipeline 1", "'tcpkv get --help' lists the flags.")]
    [InlineData("load extra", "Unexpected argument 'extra'.")]
    [InlineData("load --Connections many", "--Connections can't be 'many'.")]
    [InlineData("load --Rate", "--Rate needs a value.")]
    [InlineData("get k --Protocol=Mqtt", "one of Kv, CoTcp")]
    [InlineData("load --Url /a --Method GET --Url /b --Method POST --Body f", "--Method is given more than once")]
    [InlineData("compare --Rate 1 --rate=2", "--Rate is given more than once")]
    [InlineData("hold --Port 1 --Port:2", "--Port is given more than once")]
    [InlineData("get k --TlsCa a --TlsCa a", "--TlsCa is given more than once")]
    [InlineData("record --Port 0 --To a:1 --Output a --Output b", "--Output is given more than once")]
    public void Mistake_gets_advice_and_no_type_name(string commandLine, string advice)
    {
        using var run = new ToolRun(commandLine);

        run.Expect(ExitCodes.Usage, advice);
        Assert.DoesNotMatch("Nullable|Int32|__default", run.Output);
    }
}
