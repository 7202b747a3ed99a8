namespace TcpKv.Examples.Tests;

public sealed class MosquittoTests
{
    [SkippableTheory, InlineData(Contenders.EventLoop, false), InlineData(Contenders.IoUring, true)]
    public void Mosquittos_clients_exchange_a_message_through_the_broker(string model, bool overTls)
    {
        string publisher = Programs.Require("mosquitto_pub", "mosquitto-clients");
        string subscriber = Programs.Require("mosquitto_sub", "mosquitto-clients");
        using var folder = new TempFolder();
        (string certificate, string key) = TestAuthority.Save(TestAuthority.Shared.Localhost, folder, "server");
        string[] tls = overTls ? ["--TcpServer:Ports:MQTT:Tls:Certificate", certificate, "--TcpServer:Ports:MQTT:Tls:Key", key] : [];
        using ServerProcess broker = Example.Start("Mqtt", model, ["--Password", "secret", .. tls]);
        string[] trust = overTls ? ["--cafile", TestAuthority.Shared.SaveRoot(folder)] : [];
        string[] reach = ["-h", "127.0.0.1", "-p", $"{broker.Port("MQTT")}", "-q", "1", "-u", "user", .. trust];

        // Its output is buffered, so there is no telling when it has subscribed.
        using var listening = new ProgramRun(subscriber, [.. reach, "-P", "secret", "-t", "home/#", "-C", "1", "-v"]);
        Wait.Until(() => ProgramRun.Succeed(publisher, [.. reach, "-P", "secret", "-t", "home/door", "-m", "open"]) == "" && listening.Process.HasExited, "the message");

        Assert.Equal((0, "home/door open"), (listening.WaitForExit(), listening.Output));
        Assert.Contains("bad user name or password", Assert.Throws<InvalidOperationException>(
            () => ProgramRun.Succeed(publisher, [.. reach, "-P", "guess", "-t", "a", "-m", "b"])).Message);
    }
}
