using Spectre.Console.Cli;
using TcpKv.Services.Hosting;

namespace TcpKv.Cli;

/// <summary><c>tcpkv serve</c>: the server itself. It parses its own options and takes its own signals, so the tool's parser only lists it.</summary>
internal static class ServeCommand
{
    private const string Name = "serve";

    public static bool IsAskedFor(string[] args) => Name.Equals(args.FirstOrDefault(), StringComparison.OrdinalIgnoreCase);

    public static Task<int> RunAsync(IEnumerable<string> args) => ServerProgram.RunAsync([.. args.Skip(1)]);

    public static void AddTo(IConfigurator config) => config
        .AddAsyncDelegate(Name, (context, _) => RunAsync(context.Arguments))
        .WithDescription("Run the server. 'tcpkv serve --help' lists its options.");
}
