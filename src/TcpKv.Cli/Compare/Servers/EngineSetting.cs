namespace TcpKv.Cli.Compare;

/// <summary>What tells contenders apart, in the terms of the configuration section <c>TcpServer</c>.</summary>
internal sealed record EngineSetting(string Model, bool InlineCompletions = false)
{
    public IEnumerable<(string Name, string Value)> Variables =>
        [("TcpServer__Model", Model), ("TcpServer__InlineCompletions", InlineCompletions ? "true" : "false")];

    /// <summary>As it is pasted into appsettings.json.</summary>
    public string ToJson() => $"\"TcpServer\": {{ \"Model\": \"{Model}\"{(InlineCompletions ? ", \"InlineCompletions\": true" : "")} }}";
}
