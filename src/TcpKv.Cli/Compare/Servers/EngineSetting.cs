namespace TcpKv.Cli.Compare;

/// <summary>What tells contenders apart, in the terms of the configuration section <c>TcpServer</c>.</summary>
internal sealed record EngineSetting(string Model)
{
    public bool InlineCompletions { get; init; }

    /// <summary>Null leaves it to the program.</summary>
    public string? Dispatch { get; init; }

    public IEnumerable<(string Name, string Value)> Variables =>
    [
        ("TcpServer__Model", Model),
        ("TcpServer__InlineCompletions", InlineCompletions ? "true" : "false"),
        .. Dispatch is null ? [] : new[] { ("TcpServer__Dispatch", Dispatch) },
    ];

    public bool IsReportedBy(EngineReport report) =>
        (Model == Contenders.Auto.Name || report.Model == Model) && report.InlineCompletions == InlineCompletions && (Dispatch ?? report.Dispatch) == report.Dispatch;

    /// <summary>As it is pasted into appsettings.json.</summary>
    public string ToJson()
    {
        string inline = InlineCompletions ? ", \"InlineCompletions\": true" : "";
        string dispatch = Dispatch is null ? "" : $", \"Dispatch\": \"{Dispatch}\"";
        return $"\"TcpServer\": {{ \"Model\": \"{Model}\"{inline}{dispatch} }}";
    }
}
