using TcpKv.Engine;

namespace TcpKv.Services.Hosting;

/// <summary>What sets one executable that runs these services apart from another.</summary>
/// <param name="Name">The executable's name in log messages.</param>
/// <param name="Title">The first line of its help.</param>
internal sealed record ServerEdition(string Name, string Title)
{
    public static ServerEdition Standard { get; } = new("the server", "The TcpKv server.");

    /// <summary>The one model that it runs, or null if the <c>Model</c> option chooses.</summary>
    public IoModel? FixedModel { get; init; }

    /// <summary>Runs once the services have added themselves.</summary>
    public Action<ServerSetup>? Extend { get; init; }
}
