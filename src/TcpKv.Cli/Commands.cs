using Spectre.Console.Cli;
using TcpKv.Cli.Compare;
using TcpKv.Cli.Hold;
using TcpKv.Cli.Hook;
using TcpKv.Cli.Keys;
using TcpKv.Cli.Load;
using TcpKv.Cli.Load.Remote;
using TcpKv.Cli.ReadLog;
using TcpKv.Cli.Record;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli;

/// <summary>The tool's commands, in the order of <c>--help</c>.</summary>
internal static class Commands
{
    public static void AddTo(IConfigurator config)
    {
        config.AddCommand<CompareCommand>("compare")
            .WithDescription("Measure your app, or each I/O model, against Kestrel on this machine.")
            .WithExample("compare", "--Quick", "--Output", "results")
            .WithExample("compare", "--App", "\"dotnet Shop.dll\"", "--Url", "/orders", "--Body", "order.json", "--Rate", "3000")
            .WithExample("compare", "--App", "\"dotnet Shop.dll\"", "--Requests", "shop.http")
            .WithExample("compare", "--Connections", "1000", "--Pipeline", "8", "--ReadShare", "0.9")
            .WithExample("compare", "--App", "\"dotnet Gateway.dll --Port {port}\"", "--Script", "mqtt.json")
            .WithExample("compare", "--Suite", "Latency", "--Target", "mine=127.0.0.1:7000");
        config.AddCommand<ReportCommand>("report")
            .WithDescription("Redraw the report of a comparison, or show what changed between two.")
            .WithExample("report", "results/results.json")
            .WithExample("report", "before.json", "after.json", "--FailOnRegression");
        config.AddCommand<HookCommand>("hook")
            .WithDescription("Write the startup hook that puts TcpKv under built apps, and print the variable that turns it on.")
            .WithExample("hook", "--Output", "tcpkv-hook");
        config.AddCommand<LoadCommand>("load")
            .WithDescription("Load a running server, check every reply, and report throughput and latency.")
            .WithExample("load", "--Connections", "64", "--Pipeline", "32")
            .WithExample("load", "--Requests", "access.log", "--Port", "5000", "--Rate", "500")
            .WithExample("load", "--Rate", "20000", "--Json", "load.json");
        config.AddCommand<RecordCommand>("record")
            .WithDescription("Relay a real client to a real server, and write the exchange as a script for load and compare.")
            .WithExample("record", "--Port", "9000", "--To", "127.0.0.1:1883", "--Output", "mqtt.json");
        config.AddCommand<HoldCommand>("hold")
            .WithDescription("Hold many connections, each doing one checked operation a second.")
            .WithExample("hold", "--Connections", "19000", "--DurationSeconds", "60");
        config.AddCommand<HoldWorkerCommand>(HoldWorkerCommand.Name).IsHidden();
        config.AddCommand<LoadWorkerCommand>(LinkProtocol.WorkerCommand).IsHidden();
        config.AddCommand<FanOutServerCommand>(FanOutServerCommand.Name).IsHidden();
        ServeCommand.AddTo(config);
        config.AddCommand<GetCommand>("get")
            .WithDescription("Print a key's value, or save it to a file.")
            .WithExample("get", "greeting")
            .WithExample("get", "photo", "--Output", "photo.jpg", "--Protocol", "CoTcp", "--Port", "7001");
        config.AddCommand<SetCommand>("set")
            .WithDescription("Store a value from the command line, a file or standard input.")
            .WithExample("set", "greeting", "hello")
            .WithExample("set", "photo", "--Input", "photo.jpg", "--Protocol", "CoTcp", "--Port", "7001");
        config.AddCommand<DeleteCommand>("delete")
            .WithDescription("Remove a key. This needs CoTCP.")
            .WithExample("delete", "greeting", "--Protocol", "CoTcp", "--Port", "7001");
        config.AddCommand<TouchCommand>("touch")
            .WithDescription("Start a key's sliding time anew. This needs CoTCP.")
            .WithExample("touch", "session", "--Protocol", "CoTcp", "--Port", "7001");
        config.AddCommand<ReadLogCommand>("read-log")
            .WithDescription("Print the messages of an ingest log as JSON Lines.")
            .WithExample("read-log", "ingest.log", "--Follow");
    }
}
