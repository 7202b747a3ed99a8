using System.IO.Pipelines;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections;

namespace TcpKv.AspNetCore.Tests.Dispatching;

public sealed class NamedDispatchTests
{
    /// <summary>Each model with its default dispatch, and the default model with the other one that allows blocking.</summary>
    public static TheoryData<string> NotInline { get; } = [.. Contenders.Production, "Auto ThreadPool", Contenders.Kestrel];

    public static TheoryData<string> Loops { get; } = [.. Contenders.Production.Except([Contenders.ThreadPerConnection])];

    [Theory, MemberData(nameof(NotInline))]
    public void Application_that_blocks_holds_up_nobody_and_its_flush_still_leaves(string transport)
    {
        using var release = new ManualResetEventSlim();
        using TestApp app = new TestApp(transport, "Loops=1").Listen(port => port.Run(connection => BlockOnRequestAsync(connection, release))).Start();
        for (int count = 0; count < 4; count++)
        {
            Peer client = app.Connect();
            Assert.Equal("ready", client.ReceiveLine());
            client.Send("block");
            Assert.Equal("blocking", client.ReceiveLine());
        }
        release.Set();
    }

    [Theory, MemberData(nameof(Loops))]
    public void Watchdog_names_a_connection_handler_that_blocks_inline(string model)
    {
        using var release = new ManualResetEventSlim();
        using TestApp app = new TestApp($"{model} Inline").Listen(port => port.Run(connection => BlockOnRequestAsync(connection, release))).Start();
        Peer client = app.Connect();
        client.ReceiveLine();
        app.WaitUntilReading();
        client.Send("block");

        Wait.Until(() => app.Log.Has($"{typeof(NamedDispatchTests)}.{nameof(BlockOnRequestAsync)} has blocked"), "the warning");
        Assert.True(app.Log.Has("TcpServer:Dispatch"));
        release.Set();
    }

    [Fact]
    public void Watchdog_names_an_http_endpoint_that_blocks_inline()
    {
        using var release = new ManualResetEventSlim();
        using TestApp app = new TestApp("Auto Inline").Listen().Start(web => web.MapGet("/slow/{id}", () => release.Wait(Wait.Limit)));
        Peer client = app.Connect();
        client.Send("GET /other HTTP/1.1\r\nHost: a\r\n\r\n");
        while (client.ReceiveLine() != "") { }
        app.WaitUntilReading();
        client.Send("GET /slow/1 HTTP/1.1\r\nHost: a\r\n\r\n");

        Wait.Until(() => app.Log.Has("GET /slow/{id} has blocked"), "the warning");
        release.Set();
    }

    // The read is begun before the greeting, so that the request can't be there already.
    private static async Task BlockOnRequestAsync(ConnectionContext connection, ManualResetEventSlim release)
    {
        ValueTask<ReadResult> request = connection.Transport.Input.ReadAsync();
        await connection.Transport.Output.WriteAsync("ready\n"u8.ToArray());
        await request;
        await connection.Transport.Output.WriteAsync("blocking\n"u8.ToArray());
        release.Wait(Wait.Limit);
    }
}
