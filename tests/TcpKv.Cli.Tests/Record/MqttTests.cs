using TcpKv.Cli.Tests.Load;

namespace TcpKv.Cli.Tests.Record;

/// <summary>Scripts for a real protocol, against the example broker.</summary>
public sealed class MqttTests(MqttTests.Broker broker) : IClassFixture<MqttTests.Broker>
{
    private const string Brief = "--DurationSeconds 0.1 --WarmUpSeconds 0";

    [Theory, InlineData("--Pipeline 8"), InlineData("--Rate 500")]
    public void The_brokers_script_loads_the_broker(string pace)
    {
        using var run = new ToolRun($"load --Port {broker.Process.Port("MQTT")} --Script {Examples.Script("Mqtt")} {Brief} {pace}");

        run.Expect(ExitCodes.Success, "Errors      none");
    }

    [SkippableFact]
    public void What_mosquitto_pub_said_runs_as_it_is_on_many_connections()
    {
        string publisher = Programs.Require("mosquitto_pub", "mosquitto-clients");
        using var record = new ToolRun($"record --Port 0 --To {broker.Process.EndPoint("MQTT")} --Output FOLDER/s.json --Unique sensor-00000001");

        ProgramRun.Succeed(publisher, "-h", "127.0.0.1", "-p", $"{RecordTests.RelayOf(record).Port}", "-i", "sensor-00000001", "-q", "1", "-t", "a/b", "-m", "21.5");

        record.Expect(ExitCodes.Success, "1 to connect and 1 to repeat", "e0 00, got no reply");
        if (!OperatingSystem.IsWindows())
            Assert.Equal(UnixFileMode.UserRead | UnixFileMode.UserWrite, File.GetUnixFileMode($"{record.Folder}/s.json"));
        using var load = new ToolRun($"load --Port {broker.Process.Port("MQTT")} --Script {record.Folder}/s.json {Brief}");
        load.Expect(ExitCodes.Success);
    }

    public sealed class Broker : IDisposable
    {
        public ServerProcess Process { get; } = Examples.Start("Mqtt");

        public void Dispose() => Process.Dispose();
    }
}
